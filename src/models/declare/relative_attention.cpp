#include "models/declare/relative_attention.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "models/declare/attention.h"
#include "models/declare/windows.h"

namespace lathe {
namespace {

constexpr size_t kMostDistances = 1 << 16;

std::vector<size_t> read_relative_windows(Declaration& model) {
  const size_t size =
      model.stated.required_count({kWindowSizeKey.gguf, "sliding_window_size"}, kMostDistances);
  const Json local = model.stated.value({"", "local_layer_ids"});
  const auto sees_all = [&](size_t layer) {
    return local.is_array() ? std::count(local.begin(), local.end(), layer) == 0 : layer % 6 == 5;
  };
  std::vector<size_t> windows =
      read_listed_windows(model, size, sees_all, {"hybrid_sliding", "hybrid"});
  keep_listed_windows(model, size, windows);
  return windows;
}

AttentionShape read_layer_shape(const Settings& stated, size_t layer, bool has_window) {
  const std::string kind = has_window ? "swa_" : "";
  const Name kv_heads{kKvHeadsKey.gguf, kind + kKvHeadsKey.folder};
  const Name size{has_window ? "attention.key_length_swa" : "attention.key_length",
                  kind + "head_dim"};
  const AttentionShape shape{
      stated.count_in_layer({kHeadsKey.gguf, kind + kHeadsKey.folder}, layer),
      stated.count_in_layer(kv_heads, layer), stated.required_count(size)};
  check_attention_shape(stated, shape, kv_heads, size);
  return shape;
}

void write_layer_shapes(const std::vector<RelativeAttention>& layers, GgufSettings& gguf) {
  std::vector<int32_t> heads;
  std::vector<int32_t> kv_heads;
  for (const RelativeAttention& layer : layers) {
    heads.push_back(static_cast<int32_t>(layer.shape.heads));
    kv_heads.push_back(static_cast<int32_t>(layer.shape.kv_heads));
    for (const std::string key : {"attention.key_length", "attention.value_length"})
      gguf.set_count({layer.window == 0 ? key : key + "_swa", ""}, layer.shape.head_size);
  }
  gguf.keys.set(kHeadsKey.gguf, std::move(heads));
  gguf.keys.set(kKvHeadsKey.gguf, std::move(kv_heads));
  gguf.set_count({"rope.dimension_count", ""}, 0);
}

Weight declare_floats(const Layer& layer, const Name& name, const std::vector<size_t>& shape,
                      const Arrangement& arrangement = {}) {
  return layer.model.manifest().require_floats(layer.prefix + name, shape, arrangement);
}

// Where the taps depend on the input, a folder has the fixed ones by rows, the latest first.
RelativeAttention::ConvolvedHeads declare_convolved(const Layer& layer, const std::string& letter,
                                                    const RelativeAttention& attention,
                                                    size_t taps) {
  const size_t width = layer.model.dimensions().width;
  const size_t channels = attention.shape.kv_width();
  const LinearWeights linear =
      layer.linear({"attn_" + letter, "attn.w" + letter + "_dv"}, channels, width);
  const Name module{"attn_" + letter + "_conv", "attn." + letter + "_sconv"};
  if (attention.window != 0)
    return {linear, declare_residual_convolution(layer, module, channels, taps), {}};
  const Weight fixed =
      declare_floats(layer, module + Name{".weight", ".static_w"}, {channels, taps},
                     {.folder = {.columns = Order::reversed(taps), .transposed = true}});
  const LinearWeights own_taps{
      layer.model.manifest().require(layer.prefix + module + Name{"_proj.weight", ".weight_proj"},
                                     {attention.shape.kv_heads * taps, width})};
  const float factor = 1 / std::sqrt(static_cast<float>(2 * taps + 1));
  return {linear, Convolution{{channels, taps}, {fixed}, /*adds_input=*/true, factor}, own_taps};
}

}  // namespace

RelativeSettings read_relative_attention(Declaration& model) {
  const Settings& stated = model.stated;
  RelativeAttention usual;
  usual.value_epsilon = model.epsilon;
  usual.query.limit = model.keep_positive({"attention.qk_clip", "qk_l2_clip_threshold"});
  usual.relation.limit = model.keep_positive({"attention.relative_clip", "rel_l2_clip_threshold"});
  usual.growth_start = model.keep_count({"attention.log_scale_floor", "log_scaling_n_floor"});
  const Name growth_key{"attention.log_scale_alpha", "log_scaling_alpha"};
  const float growth = stated.positive_unless_zero(growth_key).value_or(0);
  const Name taps_key =
      stated.first_stated({"shortconv.l_cache", "sconv_kernel_size"}, {"", "conv_kernel_size"});
  RelativeSettings settings{
      {},
      model.keep_count({"attention.relative_length", "d_rel"}, kMaxHeadSize),
      model.keep_count({"attention.relative_extent", "rel_extent"}, kMostDistances),
      stated.count_within(taps_key, 2, kMostTaps)};
  for (const size_t window : read_relative_windows(model)) {
    usual.shape = read_layer_shape(stated, settings.layers.size(), window != 0);
    usual.window = window;
    usual.growth = window == 0 ? growth : 0;
    settings.layers.push_back(usual);
  }
  model.keep_in_gguf([=](GgufSettings& gguf) {
    write_layer_shapes(settings.layers, gguf);
    gguf.set_number(growth_key, growth);
    gguf.set_count({"shortconv.l_cache", ""}, settings.taps);
  });
  return settings;
}

RelativeAttention declare(const Layer& layer, const RelativeSettings& settings) {
  RelativeAttention attention = settings.layers[layer.index];
  const AttentionShape& shape = attention.shape;
  const size_t width = layer.model.dimensions().width;
  const size_t size = settings.relation_size;
  const size_t distances = attention.window == 0 ? settings.global_distances : attention.window;
  attention.query.linear = layer.linear({"attn_q", "attn.wq_du"}, shape.query_width(), width);
  attention.query.gains = declare_floats(layer, {"attn_q_clip.weight", "attn.q_l2_clip.scale"},
                                         {shape.heads, shape.head_size});
  attention.relation.linear = layer.linear({"attn_rel", "attn.wr_du"}, shape.heads * size, width);
  attention.relation.gains = declare_floats(
      layer, {"attn_rel_clip.weight", "attn.rel_l2_clip.scale"}, {shape.heads, size});
  const Order far_first = Order::reversed(distances);
  attention.biases.matrix = declare_floats(
      layer, {"attn_rel_bias.weight", "attn.rel_logits_proj.proj"}, {distances, size},
      {.gguf = {far_first}, .folder = {.rows = far_first, .transposed = true}});
  attention.key = declare_convolved(layer, "k", attention, settings.taps);
  attention.value = declare_convolved(layer, "v", attention, settings.taps);
  attention.sinks = layer.linear({"attn_sink_proj", "attn.attn_sink_proj"}, shape.heads, width);
  attention.gate = layer.linear({"attn_gate", "attn.gate_attn"}, shape.query_width(), width);
  attention.output = layer.linear({"attn_output", "attn.wo_ud"}, width, shape.query_width());
  attention.after =
      declare_residual_convolution(layer, {"attn_post_conv", "attn_sconv"}, width, settings.taps);
  return attention;
}

Convolution declare_residual_convolution(const Layer& layer, const Name& module, size_t channels,
                                         size_t taps) {
  const Weight weight = declare_floats(layer, module.weight(), {channels, taps});
  return {
      {channels, taps}, {weight}, /*adds_input=*/true, 1 / std::sqrt(static_cast<float>(taps + 1))};
}

}  // namespace lathe
