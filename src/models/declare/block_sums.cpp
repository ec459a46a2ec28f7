#include "models/declare/block_sums.h"

#include <fmt/format.h>

#include "device/stream_mixing.h"

namespace lathe {
namespace {

const Name kSpanKey{"attn_res.block_size", "n_layers_per_attn_res_block"};

// The publisher's config has these in an object, which overrules transformers' own keys.
Name repetition_key(const Settings& stated, const char* gguf, const char* plain,
                    const char* nested) {
  return stated.first_stated({gguf, fmt::format("loop_config.{}", nested)}, {"", plain});
}

Weight declare_queries(Declaration& model, const Name& name, size_t count) {
  const size_t width = model.dimensions().width;
  return model.manifest().require_floats(
      name, count == 1 ? std::vector{width} : std::vector{count, width});
}

}  // namespace

SumsSettings::SumsSettings(Declaration& model)
    : span_layers_(model.stated.required_count(kSpanKey)) {
  const Settings& stated = model.stated;
  const size_t layers = model.dimensions().layers;
  const Name start = repetition_key(stated, "loop.start", "loop_layer_index_start", "core_start");
  const Name end = repetition_key(stated, "loop.end", "loop_layer_index_end", "core_end");
  const Name count = repetition_key(stated, "loop.count", "loop_num_passes", "num_passes");
  const Name rank = repetition_key(stated, "loop.gate_rank", "loop_gate_rank", "gate_rank");
  const size_t first = stated.required_count(start, layers - 1);
  const Repetition repetition{{first, stated.count_within(end, first + 1, layers - 1)},
                              stated.required_count(count, Looping::kMaxLoops)};
  for (const Name& key : {start, end}) {
    if (stated.required_count(key) % span_layers_ != 0)
      stated.refuse(key, fmt::format("must be a multiple of {}, the number of layers in a block",
                                     span_layers_));
  }
  rank_ = stated.required_count(rank);
  usual_.width = model.dimensions().width;
  usual_.spans = 1 + divide_up(layers, span_layers_);
  usual_.first_repeated = 1 + first / span_layers_;
  usual_.repeated = (repetition.layers.end - first) / span_layers_;
  if (usual_.spans > kMostStreams)
    stated.refuse(kSpanKey,
                  fmt::format("is too small: lathe runs {} blocks at most", kMostStreams - 1));
  model.dimensions().repetition = repetition;

  const Name varying{"loop.varying", "loop_config.is_varloop"};
  const bool varies = stated.flag(varying).value_or(repetition.rounds == 1);
  model.keep_in_gguf([=, span = span_layers_, gate_rank = rank_](GgufSettings& gguf) {
    gguf.set_count(kSpanKey, span);
    gguf.set_count({"loop.start", ""}, first);
    gguf.set_count({"loop.end", ""}, repetition.layers.end);
    gguf.set_count({"loop.count", ""}, repetition.rounds);
    gguf.set_count({"loop.gate_rank", ""}, gate_rank);
    gguf.set_flag(varying, varies);
  });
}

// For the queries, the keys, the values and the experts.
std::vector<MessageGate> SumsSettings::declare_gates(const Layer& layer) const {
  Manifest& manifest = layer.model.manifest();
  const LayerRange repeated = layer.model.dimensions().repetition.layers;
  const size_t row = 2 * (layer.index - repeated.begin);
  const std::string outer = "model.middle_cycle_cross_pass_queries";
  const std::string inner = "model.middle_cycle_cross_pass_kv_queries";
  const size_t width = usual_.width;
  const WeightStack queries =
      manifest.require_rows(layer.prefix.gguf + "loop_msg_query.weight",
                            {{outer, row}, {inner, row}, {inner, row + 1}, {outer, row + 1}},
                            {2 * (repeated.end - repeated.begin), width});

  std::vector<MessageGate> gates;
  for (const Name& input :
       {Name{"q", "attn"}, Name{"k", "k"}, Name{"v", "v"}, Name{"ffn", "mlp"}}) {
    const auto floats = [&](const char* role, size_t outputs, size_t inputs) {
      const Name name{fmt::format("loop_{}_ctrl_{}.weight", input.gguf, role),
                      fmt::format("controllers.{}.{}_weight", input.folder, role)};
      LinearWeights linear{manifest.require_floats(layer.prefix + name, {outputs, inputs})};
      return linear;
    };
    gates.push_back({queries.matrices[gates.size()], floats("down", rank_, 2 * width),
                     floats("forget", width, rank_), floats("gain", width, rank_),
                     layer.model.epsilon});
  }
  return gates;
}

std::pair<SumsInput, SumsInput> SumsSettings::declare(const Layer& layer, bool has_three) const {
  const auto queries = [&](const char* gguf, const char* folder, size_t index, size_t count) {
    return declare_queries(layer.model,
                           {fmt::format("{}{}_res_query.weight", layer.prefix.gguf, gguf),
                            fmt::format("model.attn_res.{}_queries.{}", folder, index)},
                           count);
  };
  SumsInput attention = usual_;
  attention.own = divide_up(layer.index, span_layers_);
  attention.ends_span = layer.index % span_layers_ == 0;
  if (layer.index > 0)
    attention.queries = queries("attn", "attn", layer.index - 1, has_three ? 3 : 1);
  SumsInput experts = usual_;
  experts.own = 1 + layer.index / span_layers_;
  experts.queries = queries("ffn", "mlp", layer.index, 1);
  if (layer.model.dimensions().repetition.layers.holds(layer.index)) {
    attention.gates = declare_gates(layer);
    experts.gates = {attention.gates.back()};
    attention.gates.pop_back();
  }
  return {attention, experts};
}

LastMix SumsSettings::declare_last(Declaration& model) const {
  LastMix mix;
  mix.input = usual_;
  mix.input.own = usual_.spans - 1;
  mix.input.queries =
      declare_queries(model, {"output_res_query.weight", "model.attn_res.output_query"}, 1);
  return mix;
}

}  // namespace lathe
