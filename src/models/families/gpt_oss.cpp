// gpt-oss. Every other layer sees only a window, and each head has a sink. Every layer has experts,
// with a clamped activation of their own, and every matrix of a block has a bias.
#include <algorithm>

#include "models/declare/attention.h"
#include "models/declare/experts.h"
#include "models/declare/windows.h"
#include "models/families.h"

namespace lathe {
namespace gpt_oss {
namespace {

constexpr std::string_view kFolderDefaults = R"({
    "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
    "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "attention_bias": true,
    "num_local_experts": 128, "num_experts_per_tok": 4, "sliding_window": 128,
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5})";

GroupedAttention read_unrounded_attention(Declaration& model) {
  const Settings& stated = model.stated;
  GroupedAttention attention = read_attention(model);
  if (!stated.from_gguf() && attention.rope->scaling == RopeSettings::Scaling::kNone &&
      !stated.text({"", "rope_parameters.rope_type"})) {
    stated.refuse({"", "rope_scaling"}, "is missing; copy it from the base model's config.json");
  }
  // Early GGUFs have no key to say that YaRN's ramp is not rounded.
  const Name key{"rope.scaling.yarn_truncate", ""};
  if (stated.from_gguf()) attention.rope->whole_channels = stated.flag(key).value_or(false);
  model.keep_in_gguf([key, rounds = attention.rope->whole_channels](GgufSettings& gguf) {
    gguf.set_flag(key, rounds);
    // llama.cpp rounds it in its own files of this family too.
    std::erase_if(gguf.unread_elsewhere,
                  [](const std::string& setting) { return setting.ends_with(".truncate"); });
  });
  return attention;
}

ExpertSettings read_clamped_experts(Declaration& model) {
  const Settings& stated = model.stated;
  if (const Name key{"", "swiglu_alpha"};
      static_cast<float>(stated.positive(key).value_or(kSwishSlope)) != kSwishSlope) {
    stated.refuse(key, fmt::format("must be {} in this family", kSwishSlope));
  }
  constexpr float kUsualLimit = 7;
  const Name limit_key{"swiglu_limit", "swiglu_limit"};
  const float limit = stated.positive(limit_key).value_or(kUsualLimit);
  const size_t hidden = stated.required_count({"expert_feed_forward_length", "intermediate_size"});
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_count(kFeedForwardKey, hidden);
    gguf.set_number(limit_key, limit);
    if (limit != kUsualLimit) gguf.unread_elsewhere.push_back(limit_key.folder);
  });
  // A softmax over the chosen logits is one over all, made to sum to 1 again.
  return read_experts(model, {.router = {.normalises = true},
                              .activation = {Activation::kShiftedSwish, limit},
                              .hidden = hidden});
}

// A folder has gate and up in one tensor, output by output. As floats, its matrices are transposed.
void declare_matrices(const Layer& layer, size_t hidden, ExpertWeights& weights) {
  Manifest& manifest = layer.model.manifest();
  const size_t width = layer.model.dimensions().width;
  const size_t count = weights.router.experts;
  const float share = static_cast<float>(weights.router.chosen) / count;
  const Name gate = layer.full_name({"ffn_gate_exps.weight", ""});
  const Name up = layer.full_name({"ffn_up_exps.weight", ""});
  const Name down = layer.full_name({"ffn_down_exps.weight", "mlp.experts.down_proj"});
  if (layer.model.stated.from_gguf()) {
    weights.gate = manifest.require_stack(gate, count, hidden, width, share);
    weights.up = manifest.require_stack(up, count, hidden, width, share);
    weights.down = manifest.require_stack(down, count, width, hidden, share);
    return;
  }
  const auto is_floats = [&](const Name& name) {
    const Tensor* tensor = manifest.checkpoint().find(name.folder);
    return tensor != nullptr && tensor->type != BlockType::MXFP4;
  };
  const Name both = layer.full_name({"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"});
  const std::vector<WeightStack> pair = manifest.require_interleaved(
      both, {gate.gguf, up.gguf}, count, hidden, width, is_floats(both), share);
  weights.gate = pair[0];
  weights.up = pair[1];
  weights.down = manifest.require_interleaved(down, {down.gguf}, count, width, hidden,
                                              is_floats(down), share)[0];
}

MixtureOfExperts declare_biased_experts(const Layer& layer, const ExpertSettings& settings) {
  Manifest& manifest = layer.model.manifest();
  const auto floats = [&](const Name& name, size_t columns, const Stored& in_folder = {}) {
    return manifest.require_floats(layer.full_name(name), {settings.router.experts, columns},
                                   {.folder = in_folder});
  };
  const size_t width = layer.model.dimensions().width;
  const size_t hidden = settings.hidden;
  const auto half_of_biases = [&](const char* gguf_name, size_t first) {
    return floats({gguf_name, "mlp.experts.gate_up_proj_bias"}, hidden,
                  {.columns = Order::slices(first, 1, 2, hidden), .tensor_columns = 2 * hidden});
  };

  MixtureOfExperts mixture;
  ExpertWeights& weights = mixture.routed;
  weights.router = settings.router;
  weights.activation = settings.activation;
  const Name router{"ffn_gate_inp", "mlp.router"};
  weights.router_matrix = floats(router.weight(), width);
  weights.logit_bias = manifest.require(layer.full_name(router.bias()), {settings.router.experts});
  weights.gate_bias = half_of_biases("ffn_gate_exps.bias", 0);
  weights.up_bias = half_of_biases("ffn_up_exps.bias", 1);
  weights.down_bias = floats({"ffn_down_exps.bias", "mlp.experts.down_proj_bias"}, width);
  declare_matrices(layer, hidden, weights);
  return mixture;
}

}  // namespace
}  // namespace gpt_oss

std::unique_ptr<Architecture> describe_gpt_oss(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, {.folder_defaults = gpt_oss::kFolderDefaults, .rope_base = 150000});
  GroupedAttention attention = gpt_oss::read_unrounded_attention(model);
  const std::vector<size_t> windows = read_windows(model, /*usual_period=*/2);
  const ExpertSettings experts = gpt_oss::read_clamped_experts(model);

  for (const Layer& layer : model.layers()) {
    attention.window = windows[layer.index];
    attention.sinks = model.manifest().require(
        layer.full_name({"attn_sinks.weight", "self_attn.sinks"}), {attention.shape.heads});
    model.add_block({{layer.norm(kAttentionNorm), declare(layer, attention)},
                     {layer.norm({"post_attention_norm", "post_attention_layernorm"}),
                      gpt_oss::declare_biased_experts(layer, experts)}});
  }
  return model.finish();
}

}  // namespace lathe
