#include "models/declare/gated_delta.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lathe {
namespace {

const Name kRecurrentLayersKey{"attention.recurrent_layers", "layer_types"};
const Name kAttentionIntervalKey{"full_attention_interval", "full_attention_interval"};
const Name kDeltaTapsKey{"ssm.conv_kernel", "linear_conv_kernel_dim"};
const Name kDeltaKeySizeKey{"ssm.state_size", "linear_key_head_dim"};
const Name kDeltaKeyHeadsKey{"ssm.group_count", "linear_num_key_heads"};
const Name kDeltaValueHeadsKey{"ssm.time_step_rank", "linear_num_value_heads"};
// A GGUF states the size of all heads together.
const Name kDeltaValueSizeKey{"ssm.inner_size", "linear_value_head_dim"};

std::vector<bool> attending_every(size_t interval, size_t layers) {
  std::vector<bool> recurrent(layers);
  for (size_t layer = 0; layer < layers; ++layer) recurrent[layer] = (layer + 1) % interval != 0;
  return recurrent;
}

bool names_recurrent_layer(const Settings& stated, const Json& kind,
                           std::string_view other_attention) {
  if (kind == "linear_attention" || kind == true || kind == 1) return true;
  if (kind == "full_attention" || kind == false || kind == 0) return false;
  if (!other_attention.empty() && kind == std::string(other_attention)) return false;
  stated.refuse(kRecurrentLayersKey,
                fmt::format("holds {:.40}, but this family's layers are linear_attention or "
                            "full_attention",
                            dump_json(kind)));
}

DeltaShape read_delta_shape(const Settings& stated) {
  constexpr size_t kMostHeads = 1024;
  DeltaShape shape;
  shape.key_heads = stated.required_count(kDeltaKeyHeadsKey, kMostHeads);
  shape.value_heads = stated.required_count(kDeltaValueHeadsKey, kMostHeads);
  if (shape.value_heads % shape.key_heads != 0) {
    stated.refuse(kDeltaValueHeadsKey,
                  fmt::format("must be a multiple of the {} key heads", shape.key_heads));
  }
  shape.key_size = stated.required_count(kDeltaKeySizeKey, kMaxHeadSize);
  const size_t counted_heads = stated.from_gguf() ? shape.value_heads : 1;
  const size_t channels = stated.required_count(kDeltaValueSizeKey, counted_heads * kMaxHeadSize);
  if (channels % counted_heads != 0) {
    stated.refuse(kDeltaValueSizeKey,
                  fmt::format("must be a multiple of the {} value heads", counted_heads));
  }
  shape.value_size = channels / counted_heads;
  return shape;
}

// The layer keeps its own file's order of value heads, since quantised columns cannot be moved.
// This says where the other container has them: `size` rows for each, after `leading` other rows.
Arrangement by_value_head(const DeltaShape& shape, size_t size, size_t leading = 0) {
  const bool from_gguf = shape.sharing == DeltaShape::Sharing::kCyclic;
  const size_t heads = shape.value_heads;
  const size_t run = from_gguf ? shape.key_heads : heads / shape.key_heads;
  Arrangement arrangement;
  (from_gguf ? arrangement.folder : arrangement.gguf).rows =
      Order(leading + heads * size, [=](size_t row) {
        if (row < leading) return row;
        const size_t head = (row - leading) / size;
        return leading + (head % run * (heads / run) + head / run) * size + (row - leading) % size;
      });
  return arrangement;
}

// Rounding one of these few rows would change how a whole head remembers.
LinearWeights kept_as_floats(const Layer& layer, LinearWeights weights) {
  if (!weights.matrix.is_master) layer.model.manifest().keep_floats();
  return weights;
}

void declare_inputs_apart(const Layer& layer, GatedDelta& delta) {
  const DeltaShape& shape = delta.shape;
  const auto linear = [&](const Name& name, size_t outputs, Arrangement arrangement,
                          const char* merged, size_t first_row, size_t merged_rows) {
    arrangement.merged = {merged, Order::slice(first_row, outputs), merged_rows};
    return layer.linear(name, outputs, layer.model.dimensions().width, false, arrangement);
  };
  const size_t wide = shape.qkv_width() + shape.value_width();
  delta.qkv = linear({"attn_qkv", "linear_attn.in_proj_qkv"}, shape.qkv_width(),
                     by_value_head(shape, shape.value_size, 2 * shape.key_width()), "attn_qkv_gate",
                     0, wide);
  delta.gate =
      linear({"attn_gate", "linear_attn.in_proj_z"}, shape.value_width(),
             by_value_head(shape, shape.value_size), "attn_qkv_gate", shape.qkv_width(), wide);
  const size_t heads = shape.value_heads;
  delta.strength =
      kept_as_floats(layer, linear({"ssm_beta", "linear_attn.in_proj_b"}, heads,
                                   by_value_head(shape, 1), "ssm_beta_alpha", 0, 2 * heads));
  delta.decay =
      kept_as_floats(layer, linear({"ssm_alpha", "linear_attn.in_proj_a"}, heads,
                                   by_value_head(shape, 1), "ssm_beta_alpha", heads, 2 * heads));
}

void declare_inputs_by_key_head(const Layer& layer, GatedDelta& delta) {
  const DeltaShape& shape = delta.shape;
  const size_t width = layer.model.dimensions().width;
  const size_t all = shape.qkv_width() + shape.value_width();
  const auto of_each_head = [&](size_t first, size_t length) {
    return Order::slices(first, length, all / shape.key_heads, shape.key_heads);
  };
  const auto linear = [&](const char* gguf_name, const Order& rows) {
    return layer.linear({gguf_name, "linear_attn.in_proj_qkvz"}, rows.count(all), width, false,
                        {.folder = {rows, all}, .merged = {"ssm_in", rows, all}});
  };
  const size_t keys = shape.key_size;
  const size_t group = shape.value_heads / shape.key_heads;
  const size_t values = group * shape.value_size;
  delta.qkv = linear("attn_qkv", of_each_head(0, keys)
                                     .followed_by(of_each_head(keys, keys))
                                     .followed_by(of_each_head(2 * keys, values)));
  delta.gate = linear("attn_gate", of_each_head(2 * keys + values, values));
  const LinearWeights both = kept_as_floats(
      layer, layer.linear({"ssm_ba", "linear_attn.in_proj_ba"}, 2 * shape.value_heads, width));
  delta.strength = both.pick(Order::slices(0, group, 2 * group, shape.key_heads));
  delta.decay = both.pick(Order::slices(group, group, 2 * group, shape.key_heads));
}

}  // namespace

std::vector<bool> read_recurrent_layers(Declaration& model, std::string_view other_attention) {
  const Settings& stated = model.stated;
  const size_t layers = model.dimensions().layers;
  std::vector<bool> recurrent =
      attending_every(stated.count(kAttentionIntervalKey).value_or(4), layers);
  if (const Json kinds = stated.value(kRecurrentLayersKey); !kinds.is_null()) {
    // A GGUF lists its prediction layers too.
    if (!kinds.is_array() || kinds.size() != stated.required_count(kLayersKey)) {
      stated.refuse(kRecurrentLayersKey, "must be a list with an entry for each layer");
    }
    for (size_t layer = 0; layer < layers; ++layer) {
      recurrent[layer] = names_recurrent_layer(stated, kinds[layer], other_attention);
    }
  }
  model.keep_in_gguf([recurrent](GgufSettings& gguf) {
    std::vector<bool> listed = recurrent;
    listed.resize(listed.size() + gguf.prediction_layers, false);
    gguf.keys.set(kRecurrentLayersKey.gguf, listed);
    // Older engines read only this.
    const size_t interval =
        std::find(recurrent.begin(), recurrent.end(), false) - recurrent.begin() + 1;
    if (recurrent == attending_every(interval, recurrent.size()))
      gguf.set_count(kAttentionIntervalKey, interval);
  });
  return recurrent;
}

GatedDelta read_gated_delta(Declaration& model, DeltaShape::Gate gate) {
  const Settings& stated = model.stated;
  GatedDelta delta;
  delta.shape = read_delta_shape(stated);
  delta.shape.gate = gate;
  delta.taps = stated.required_count(kDeltaTapsKey, kMostTaps);

  const Name gate_key{"", "output_gate_type"};
  const std::string expected = gate == DeltaShape::Gate::kSilu ? "silu" : "sigmoid";
  const std::string named = stated.text(gate_key).value_or(expected);
  if ((named == "swish" ? "silu" : named) != expected) {
    stated.refuse(gate_key,
                  fmt::format("is \"{:.40}\", but this family runs with {}", named, expected));
  }
  model.keep_in_gguf([shape = delta.shape, taps = delta.taps](GgufSettings& gguf) {
    gguf.set_count(kDeltaTapsKey, taps);
    gguf.set_count(kDeltaKeySizeKey, shape.key_size);
    gguf.set_count(kDeltaKeyHeadsKey, shape.key_heads);
    gguf.set_count(kDeltaValueHeadsKey, shape.value_heads);
    gguf.set_count(kDeltaValueSizeKey, shape.value_width());
    if (shape.value_size != shape.key_size)
      gguf.unread_elsewhere.push_back(kDeltaValueSizeKey.folder);
  });
  return delta;
}

GatedDelta declare(const Layer& layer, GatedDelta delta, DeltaTensors tensors) {
  Declaration& model = layer.model;
  const bool is_apart = tensors == DeltaTensors::kApart;
  if (is_apart && model.stated.from_gguf()) delta.shape.sharing = DeltaShape::Sharing::kCyclic;
  const DeltaShape& shape = delta.shape;
  const auto arranged = [&](size_t size, size_t leading = 0) {
    return is_apart ? by_value_head(shape, size, leading) : Arrangement();
  };
  Manifest& manifest = model.manifest();
  (is_apart ? declare_inputs_apart : declare_inputs_by_key_head)(layer, delta);

  delta.convolution = {manifest.require_floats(
      layer.prefix + Name{"ssm_conv1d.weight", "linear_attn.conv1d.weight"},
      {shape.qkv_width(), delta.taps}, arranged(shape.value_size, 2 * shape.key_width()))};
  Arrangement rates = arranged(1);
  rates.folder.value_of = [](float logarithm) { return -std::exp(logarithm); };
  delta.decay_rates = manifest.require(layer.prefix + Name{"ssm_a", "linear_attn.A_log"},
                                       {shape.value_heads}, rates);
  delta.decay_bias = manifest.require(layer.prefix + Name{"ssm_dt.bias", "linear_attn.dt_bias"},
                                      {shape.value_heads}, arranged(1));
  // Unlike the other gains, a folder stores this one as it is.
  delta.head_norm = {
      manifest.require(layer.prefix + Name{"ssm_norm.weight", "linear_attn.norm.weight"},
                       {shape.value_size}),
      model.epsilon};
  const Arrangement heads = arranged(shape.value_size);
  delta.output = layer.linear(
      {"ssm_out", "linear_attn.out_proj"}, model.dimensions().width, shape.value_width(), false,
      {.gguf = {.columns = heads.gguf.rows}, .folder = {.columns = heads.folder.rows}});
  return delta;
}

}  // namespace lathe
