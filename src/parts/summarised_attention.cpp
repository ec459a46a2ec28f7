#include "parts/summarised_attention.h"

#include <algorithm>
#include <cmath>

namespace lathe {
namespace {

class LoadedPicker {
 public:
  LoadedPicker(const SummarisedAttention& part, const SummarisedAttention::Picker& index,
               const PartLoader& loader)
      : keys(index.keys, loader.streams.at(&part).back(), loader.states.at(&part).back(), loader),
        heads_(index.heads),
        width_(index.keys.width),
        picked_(index.picked),
        query_(loader.linear(index.query)),
        head_weights_(loader.linear(index.head_weights)) {}

  // No rows if every row sees all summaries. The references also scale each row's scores by a
  // positive constant, which changes no pick.
  Rows pick(Branch& branch, const Input& asking, const Rope& rope) const {
    Batch& batch = branch.batch;
    Device& device = branch.device;
    const auto needs = [this](const Row& row) {
      return needs_picks(row.position, keys.summaries().ratio, picked_);
    };
    if (std::ranges::none_of(batch.rows(), needs)) return {};
    const Rows queries = batch.scratch(heads_ * width_);
    const Rows weights = batch.scratch(heads_);
    const Rows picks = batch.scratch(picked_);
    device.project(asking, {{*query_, queries}});
    device.project(branch.input(), {{*head_weights_, weights}});
    device.rotate(queries, trailing_turn(width_, rope), batch.angles(&rope));
    device.sparse().pick(keys.summaries().stored(), batch.places(), heads_, queries, weights,
                         picks);
    return picks;
  }

  LoadedCompressor keys;

 private:
  size_t heads_, width_, picked_;
  std::unique_ptr<Linear> query_, head_weights_;
};

class LoadedSummarisedAttention final : public LoadedPart {
 public:
  LoadedSummarisedAttention(const SummarisedAttention& part, PartLoader& loader)
      : heads_(part.heads),
        head_size_(part.head_size),
        query_rank_(part.query_rank),
        output_rank_(part.output_rank),
        recent_(loader.streams.at(&part).at(0)),
        rope_(loader.rope(part.rope)),
        query_down_(loader.linear(part.query_down)),
        query_(loader.linear(part.query)),
        row_(loader.linear(part.row)),
        output_(loader.linear(part.output)),
        query_norm_(loader.norm(part.query_norm)),
        head_norm_(loader.norm(part.head_norm)),
        row_norm_(loader.norm(part.row_norm)),
        sinks_(loader.device, part.sinks.values()),
        output_down_(part.output_groups) {
    for (size_t group = 0; group < output_down_.size(); ++group) {
      output_down_[group] =
          loader.linear(part.output_down.pick(Order::slice(group * output_rank_, output_rank_)));
    }
    if (part.compressor) {
      compressor_.emplace(*part.compressor, loader.streams.at(&part).at(1),
                          loader.states.at(&part).at(0), loader);
    }
    if (part.index) index_.emplace(part, *part.index, loader);
  }

  void add_to(Branch& branch) override {
    store(branch);
    branch.finish_storing();
    add_output(branch, attend(branch));
  }

 private:
  void store(Branch& branch) const {
    Batch& batch = branch.batch;
    const Rows rows = batch.scratch(head_size_);
    branch.device.project(branch.input(), {{*row_, rows}});
    branch.device.rotate(rows, trailing_turn(head_size_, *rope_, row_norm_.get()),
                         batch.angles(rope_.get()));
    branch.device.sparse().store({recent_}, batch.places(), rows);
    if (compressor_) compressor_->store(branch, *rope_);
    if (index_) index_->keys.store(branch, *rope_);
  }

  Rows attend(Branch& branch) const {
    Batch& batch = branch.batch;
    Device& device = branch.device;
    const Input asking{batch.scratch(query_rank_), query_norm_.get()};
    device.project(branch.input(), {{*query_down_, asking.rows}});
    Summaries summaries = compressor_ ? compressor_->summaries() : Summaries();
    if (index_) summaries.picks = index_->pick(branch, asking, *rope_);

    const Rows heads = batch.scratch(heads_ * head_size_);
    const Rows angles = batch.angles(rope_.get());
    device.project(asking, {{*query_, heads}});
    device.rotate(heads, trailing_turn(head_size_, *rope_, head_norm_.get()), angles);
    const float scale = 1 / std::sqrt(static_cast<float>(head_size_));
    device.sparse().attend_summarised(recent_, summaries, heads_, batch.places(),
                                      {scale, recent_.window, sinks_.rows}, heads);
    HeadTurn back = trailing_turn(head_size_, *rope_);
    back.undoes = true;
    device.rotate(heads, back, angles);
    return heads;
  }

  void add_output(Branch& branch, Rows heads) const {
    const size_t groups = output_down_.size();
    const size_t width = heads.width / groups;
    const Rows reduced = branch.batch.scratch(groups * output_rank_);
    for (size_t group = 0; group < groups; ++group) {
      branch.device.project(
          {heads.columns(group * width, width)},
          {{*output_down_[group], reduced.columns(group * output_rank_, output_rank_)}});
    }
    branch.add_product({reduced}, *output_);
  }

  size_t heads_, head_size_, query_rank_, output_rank_;
  Stream recent_;
  std::shared_ptr<const Rope> rope_;
  std::unique_ptr<Linear> query_down_, query_, row_, output_;
  std::unique_ptr<Norm> query_norm_, head_norm_, row_norm_;
  Constant sinks_;
  std::vector<std::unique_ptr<Linear>> output_down_;
  std::optional<LoadedCompressor> compressor_;
  std::optional<LoadedPicker> index_;
};

}  // namespace

std::vector<StreamShape> SummarisedAttention::streams(CacheTypes types) const {
  std::vector<StreamShape> shapes{{cached_bytes(types.keys, head_size), window, types.keys}};
  if (compressor) shapes.push_back(compressor->stream(types.keys));
  if (index) shapes.push_back(index->keys.stream(CacheType::kF16));
  return shapes;
}

std::vector<StateShape> SummarisedAttention::states() const {
  std::vector<StateShape> shapes;
  if (compressor) shapes.push_back(compressor->state());
  if (index) shapes.push_back(index->keys.state());
  return shapes;
}

void SummarisedAttention::add_costs(PartCosts& costs) const {
  const size_t per_row = 2 * heads * head_size;
  costs.most_seen = costed_positions;
  costs.per_seen += per_row * std::min(window, costed_positions) / costed_positions;
  if (!compressor) return;
  costs.per_seen += per_row / compressor->ratio;
  costs.per_indexed += (index ? index->heads * index->keys.width : per_row) / compressor->ratio;
}

std::unique_ptr<LoadedPart> SummarisedAttention::load(PartLoader& loader) const {
  return std::make_unique<LoadedSummarisedAttention>(*this, loader);
}

}  // namespace lathe
