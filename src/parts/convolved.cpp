#include "parts/convolved.h"

#include <algorithm>
#include <cmath>

namespace lathe {
namespace {

void add_convolved(Branch& branch, const LoadedConvolution& convolution, Rows results) {
  const Rows convolved = branch.batch.scratch(results.width);
  convolution.apply(branch.batch, results, convolved);
  branch.device.add(convolved, branch.output());
}

class LoadedRelativeAttention final : public LoadedPart {
 public:
  LoadedRelativeAttention(const RelativeAttention& part, const PartLoader& loader)
      : shape_(part.shape),
        window_(part.window),
        growth_(part.growth),
        growth_start_(part.growth_start),
        distances_(part.biases.matrix.outputs()),
        streams_(loader.streams.at(&part)),
        input_(part.input, loader),
        query_(part.query, loader),
        relation_(part.relation, loader),
        key_(part.key, loader, convolution_of(part, part.key.convolution, 0, loader)),
        value_(part.value, loader, convolution_of(part, part.value.convolution, 1, loader)),
        after_(convolution_of(part, part.after, 2, loader)),
        value_norm_(loader.norm(fixed_norm(part.shape.head_size, part.value_epsilon))),
        biases_(loader.linear(part.biases)),
        sinks_(loader.linear(part.sinks)),
        gate_(loader.linear(part.gate)),
        output_(loader.linear(part.output)) {}

  void add_to(Branch& branch) override {
    Batch& batch = branch.batch;
    Device& device = branch.device;
    const std::vector<Input> inputs = input_.read(batch, 3);
    const CachedHeads cached{shape_, streams_.at(2 * batch.round),
                             streams_.at(2 * batch.round + 1)};
    const Rows keys = key_.project(batch, inputs[1], shape_);
    const Rows values = value_.project(batch, inputs[2], shape_);
    device.limit_heads(keys, shape_.head_size, query_.limit);
    device.rotate(values, {shape_.head_size, value_norm_.get()}, {});
    device.store_heads(cached, batch.places(), keys, values);

    const Rows queries = batch.scratch(shape_.query_width());
    const Rows gates = batch.scratch(queries.width);
    const Rows relations = batch.scratch(relation_.gains.rows.width);
    const Softmax softmax{.scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
                          .window = window_,
                          .sinks = batch.scratch(shape_.heads),
                          .biases = batch.scratch(shape_.heads * distances_)};
    device.project(inputs[0], {{*query_.linear, queries},
                               {*gate_, gates},
                               {*relation_.linear, relations},
                               {*sinks_, softmax.sinks}});
    finish_heads(batch, query_, queries);
    finish_heads(batch, relation_, relations);
    device.project({relations.reshaped(relations.width / shape_.heads)},
                   {{*biases_, softmax.biases.reshaped(distances_)}});
    device.attend(cached, batch.places(), softmax, queries, queries);
    device.gate_heads(queries, gates);
    const Rows results = batch.scratch(batch.width());
    device.project({queries}, {{*output_, results}});
    add_convolved(branch, after_, results);
  }

 private:
  struct Limited {
    Limited(const RelativeAttention::LimitedHeads& heads, const PartLoader& loader)
        : linear(loader.linear(heads.linear)),
          gains(loader.device, heads.gains.values()),
          limit(heads.limit) {}

    std::unique_ptr<Linear> linear;
    Constant gains;
    float limit;
  };

  struct Convolved {
    Convolved(const RelativeAttention::ConvolvedHeads& heads, const PartLoader& loader,
              LoadedConvolution loaded)
        : linear(loader.linear(heads.linear)),
          own_taps(loader.linear(heads.own_taps)),
          taps(heads.convolution.shape.taps),
          convolution(std::move(loaded)) {}

    Rows project(Batch& batch, const Input& input, const AttentionShape& shape) const {
      const Rows raw = batch.scratch(shape.kv_width());
      const Rows own = batch.scratch(own_taps ? shape.kv_heads * taps : 0);
      if (own_taps) {
        batch.device.project(input, {{*linear, raw}, {*own_taps, own}});
      } else {
        batch.device.project(input, {{*linear, raw}});
      }
      const Rows heads = batch.scratch(raw.width);
      convolution.apply(batch, raw, heads, own);
      return heads;
    }

    std::unique_ptr<Linear> linear, own_taps;
    size_t taps;
    LoadedConvolution convolution;
  };

  static LoadedConvolution convolution_of(const Part& part, const Convolution& convolution,
                                          size_t index, const PartLoader& loader) {
    return {convolution, loader.device, loader.states.at(&part), index, part.states().size()};
  }

  void finish_heads(Batch& batch, const Limited& heads, Rows rows) const {
    batch.device.multiply(heads.gains.rows.repeated(rows.count), rows);
    batch.device.limit_heads(rows, rows.width / shape_.heads, heads.limit);
    if (growth_ == 0) return;
    std::vector<float> factors;
    for (const Row& row : batch.rows()) {
      const float ratio = static_cast<float>(row.position + 1) / static_cast<float>(growth_start_);
      factors.push_back(1 + growth_ * std::log(std::max(ratio, 1.0F)));
    }
    batch.device.scale(rows, factors);
  }

  AttentionShape shape_;
  size_t window_;
  float growth_;
  size_t growth_start_;
  size_t distances_;
  std::vector<Stream> streams_;
  LoadedSumsInput input_;
  Limited query_, relation_;
  Convolved key_, value_;
  LoadedConvolution after_;
  std::unique_ptr<Norm> value_norm_;
  std::unique_ptr<Linear> biases_, sinks_, gate_, output_;
};

class LoadedConvolvedExperts final : public LoadedPart {
 public:
  LoadedConvolvedExperts(const ConvolvedExperts& part, const PartLoader& loader)
      : input_(part.input, loader),
        routed_(loader.device.load_experts(part.routed, loader.placement)),
        after_(part.after, loader.device, loader.states.at(&part), 0, 1) {}

  void add_to(Branch& branch) override {
    Device& device = branch.device;
    const auto [input, norm] = input_.read(branch.batch, 1)[0];
    device.normalize(*norm, input, input);
    const std::unique_ptr<Routes> routes = device.route(*routed_, input);
    const Rows results = branch.batch.scratch(input.width);
    device.clear(results);
    device.add_experts(*routed_, *routes, input, results);
    add_convolved(branch, after_, results);
  }

 private:
  LoadedSumsInput input_;
  std::unique_ptr<Experts> routed_;
  LoadedConvolution after_;
};

}  // namespace

std::unique_ptr<LoadedPart> RelativeAttention::load(PartLoader& loader) const {
  return std::make_unique<LoadedRelativeAttention>(*this, loader);
}

std::unique_ptr<LoadedPart> ConvolvedExperts::load(PartLoader& loader) const {
  return std::make_unique<LoadedConvolvedExperts>(*this, loader);
}

}  // namespace lathe
