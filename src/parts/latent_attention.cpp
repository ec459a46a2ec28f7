#include "parts/latent_attention.h"

#include <algorithm>
#include <cmath>

namespace lathe {
namespace {

class LoadedLatentAttention final : public LoadedPart {
 public:
  LoadedLatentAttention(const LatentAttention& part, PartLoader& loader)
      : shape_{part.heads, part.cached_width(), part.rank},
        query_rank_(part.query_rank),
        head_size_(part.head_size()),
        value_size_(part.value_size),
        scale_(part.score_factor / std::sqrt(static_cast<float>(head_size_))),
        sparsity_(part.sparsity),
        stream_(loader.streams.at(&part).at(0)),
        rope_(part.rope.channels > 0 ? loader.rope(part.rope) : nullptr),
        query_down_(loader.linear(part.query_down)),
        query_(loader.linear(part.query)),
        down_(loader.linear(part.down)),
        output_(loader.linear(part.output)),
        query_norm_(loader.norm(part.query_norm)),
        norm_(loader.norm(part.norm)),
        key_up_(loader.device.load_stack(part.key_up, loader.placement)),
        value_up_(loader.device.load_stack(part.value_up, loader.placement)) {
    if (part.index) index_.emplace(*part.index, part, rope_, loader);
  }

  void add_to(Branch& branch) override {
    Batch& batch = branch.batch;
    store(branch);
    branch.finish_storing();

    Input asking = branch.input();
    if (query_down_) {
      const Rows reduced = batch.scratch(query_rank_);
      branch.device.project(asking, {{*query_down_, reduced}});
      asking = {reduced, query_norm_.get()};
    }
    // The index's queries, the queries and the values are large, and take turns in it.
    const Rows spare = batch.scratch(std::max(shape_.heads * std::max(head_size_, value_size_),
                                              index_ ? index_->query_width() : 0));
    if (index_ && index_->is_needed(batch)) {
      index_->pick(branch, asking, spare,
                   batch.fill_side(sparsity_->slot, index_->picked_groups()));
    }
    attend(branch, asking, spare);
  }

 private:
  HeadTurn turn(const Norm* norm) const {
    return {shape_.width, norm, shape_.rank, /*pairs_neighbours=*/true};
  }

  void store(Branch& branch) const {
    Batch& batch = branch.batch;
    const Rows cached = batch.scratch(shape_.width);
    if (index_) {
      const Product keys = index_->key_product(batch);
      branch.device.project(branch.input(), {{*down_, cached}, keys});
      index_->store(branch, keys.out);
    } else {
      branch.device.project(branch.input(), {{*down_, cached}});
    }
    branch.device.rotate(cached, turn(norm_.get()), batch.angles(rope_.get()));
    branch.device.sparse().store({stream_}, batch.places(), cached);
  }

  // Keys and values are never expanded. Queries are taken into the latent, and results out of it.
  void attend(Branch& branch, const Input& asking, Rows spare) const {
    Batch& batch = branch.batch;
    Device& device = branch.device;
    const Rows queries{spare.address, spare.count, shape_.heads * head_size_};
    const Rows latents = batch.scratch(shape_.heads * shape_.width);
    device.project(asking, {{*query_, queries}});
    device.project_heads(*key_up_, queries, latents);
    if (rope_) {
      const size_t rotary = rope_->channels();
      device.copy(queries.reshaped(head_size_).columns(head_size_ - rotary, rotary),
                  latents.reshaped(shape_.width).columns(shape_.rank, rotary));
      device.rotate(latents, turn(nullptr), batch.angles(rope_.get()));
    }
    const Picks picks = sparsity_ ? Picks{batch.side(sparsity_->slot), sparsity_->group} : Picks{};
    device.sparse().attend_latent(stream_, shape_, batch.places(), scale_, picks, latents);
    const Rows values = spare.columns(0, shape_.heads * value_size_);
    device.project_heads(*value_up_, latents, values);
    branch.add_product({values}, *output_);
  }

  LatentShape shape_;
  size_t query_rank_, head_size_, value_size_;
  float scale_;
  std::optional<LatentAttention::Sparsity> sparsity_;
  Stream stream_;
  std::shared_ptr<const Rope> rope_;
  std::unique_ptr<Linear> query_down_, query_, down_, output_;
  std::unique_ptr<Norm> query_norm_, norm_;
  std::unique_ptr<MatrixStack> key_up_, value_up_;
  std::optional<LoadedIndex> index_;
};

}  // namespace

std::vector<StreamShape> LatentAttention::streams(CacheTypes types) const {
  std::vector<StreamShape> shapes{{cached_bytes(types.keys, cached_width()), 0, types.keys}};
  if (index) shapes.push_back(index->stream());
  return shapes;
}

std::vector<StateShape> LatentAttention::states() const {
  return index ? index->states() : std::vector<StateShape>();
}

void LatentAttention::add_costs(PartCosts& costs) const {
  costs.per_seen += heads * (cached_width() + rank);
  if (index) index->add_costs(costs);
}

std::unique_ptr<LoadedPart> LatentAttention::load(PartLoader& loader) const {
  return std::make_unique<LoadedLatentAttention>(*this, loader);
}

}  // namespace lathe
