#include "models/declare/kimi_delta.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

namespace lathe {
namespace {

const Name kKimiHeadSizeKey{"kda.head_dim", "linear_attn_config.head_dim"};
const Name kKimiTapsKey{"ssm.conv_kernel", "linear_attn_config.short_conv_kernel_size"};
const Name kKimiBoundKey{"kda.gate_lower_bound", "linear_attn_config.gate_lower_bound"};

// A folder's null means no bound, unless its object of settings leaves the gate safe.
std::optional<float> read_decay_bound(const Settings& stated) {
  constexpr float kSafeBound = -5;
  const Name key = stated.from_gguf() || stated.mentions(kKimiBoundKey)
                       ? kKimiBoundKey
                       : Name{"", "linear_lower_bound"};
  const Json bound = stated.value(key);
  if (bound.is_null()) {
    const bool is_safe = stated.value({"", "linear_attn_config"}).is_object() &&
                         stated.flag({"", "linear_attn_config.safe_gate"}).value_or(true);
    if (stated.from_gguf() || (stated.mentions(key) && !is_safe)) return std::nullopt;
    return kSafeBound;
  }
  if (!bound.is_number() || !(bound < 0 && bound > -1e30))
    stated.refuse(key, "must be a negative number");
  return bound.get<float>();
}

}  // namespace

GatedDelta read_kimi_delta(Declaration& model, size_t attention_heads) {
  const Settings& stated = model.stated;
  const Name heads_key =
      stated.first_stated({"", "linear_attn_config.num_heads"}, {"", "linear_num_heads"});
  // Some early GGUFs have the second spelling.
  const Name size_key =
      stated.first_stated(kKimiHeadSizeKey, {"ssm.state_size", "linear_head_dim"});
  const size_t heads = stated.count(heads_key).value_or(attention_heads);
  const size_t size = stated.required_count(size_key, kMaxHeadSize);

  GatedDelta delta;
  delta.shape = {.key_heads = heads,
                 .value_heads = heads,
                 .key_size = size,
                 .value_size = size,
                 .decay_bound = read_decay_bound(stated),
                 .decays_by_channel = true,
                 .gate = DeltaShape::Gate::kSigmoid};
  delta.taps = stated.required_count(
      stated.first_stated(kKimiTapsKey, {"", "linear_conv_kernel_dim"}), kMostTaps);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    if (heads != attention_heads) {
      stated.refuse(heads_key,
                    "differs from attention's heads, which a GGUF of this family cannot express; "
                    "run the folder as it is");
    }
    gguf.set_count(kKimiHeadSizeKey, size);
    gguf.set_count(kKimiTapsKey, delta.taps);
    if (delta.shape.decay_bound) gguf.set_number(kKimiBoundKey, *delta.shape.decay_bound);
  });
  return delta;
}

GatedDelta declare_kimi_delta(const Layer& layer, GatedDelta delta) {
  const Layer own{layer.model, layer.index, layer.prefix + Name{"", "self_attn."}};
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  const size_t heads = delta.shape.value_heads;
  const size_t size = delta.shape.value_size;
  const size_t channels = delta.shape.value_width();
  const auto convolved = [&](const std::string& role) {
    delta.convolution.push_back(manifest.require_floats(
        (own.prefix + Name{"ssm_conv1d_" + role, role + "_conv1d"}).weight(),
        {channels, 1, delta.taps}));
    return own.linear({"attn_" + role, role + "_proj"}, channels, width);
  };
  delta.query = convolved("q");
  delta.key = convolved("k");
  delta.value = convolved("v");

  // An error in these would build up in the state.
  const auto exact = [&](const Name& name, size_t outputs, size_t inputs) -> LinearWeights {
    return {manifest.require_floats((own.prefix + name).weight(), {outputs, inputs})};
  };
  delta.strength = exact({"ssm_beta", "b_proj"}, heads, width);
  delta.decay_down = exact({"ssm_f_a", "f_a_proj"}, size, width);
  delta.decay = exact({"ssm_f_b", "f_b_proj"}, channels, size);
  delta.gate_down = own.linear({"ssm_g_a", "g_a_proj"}, size, width);
  delta.gate = own.linear({"ssm_g_b", "g_b_proj"}, channels, size);
  const auto rate_of = [](float log) { return -std::exp(log); };
  delta.decay_rates = manifest.require(own.prefix + Name{"ssm_a", "A_log"}, {heads},
                                       {.folder = {.value_of = rate_of}});
  delta.decay_bias = manifest.require(own.prefix + Name{"ssm_dt.bias", "dt_bias"}, {channels});
  delta.head_norm = own.norm({"ssm_norm", "o_norm"}, size);
  delta.output = own.linear({"attn_output", "o_proj"}, width, channels);
  return delta;
}

}  // namespace lathe
