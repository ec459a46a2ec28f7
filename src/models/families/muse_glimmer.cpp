// Muse Glimmer's text model. Most layers see only a window, and only those have RoPE. The embedding
// is normalised, attention's result is gated, and each part is normalised before and after.
#include <nlohmann/json.hpp>

#include "models/declare/attention.h"
#include "models/declare/feed_forward.h"
#include "models/declare/logits.h"
#include "models/declare/windows.h"
#include "models/families.h"

namespace lathe {
namespace muse_glimmer {
namespace {

constexpr std::string_view kFolderDefaults = R"({
    "vocab_size": 202048, "hidden_size": 6656, "intermediate_size": 19968, "num_hidden_layers": 52,
    "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128, "rms_norm_eps": 1e-5,
    "max_position_embeddings": 131072, "sliding_window": 2048, "final_logit_softcapping": 20,
    "qk_scale_factor": 3.87, "output_multiplier": 0.19611613513818404})";
constexpr size_t kPeriod = 4;

// A folder counts its periods back from the last layer, and says apart which layers have RoPE.
std::vector<size_t> read_windows_and_ropes(Declaration& model, double rope_base) {
  const Settings& stated = model.stated;
  const size_t layers = model.dimensions().layers;
  const auto is_usually_global = [&](size_t layer) {
    if (!stated.from_gguf()) return (layers - 1 - layer) % kPeriod == 0;
    return (layer + 1) % stated.count(kWindowListKey).value_or(kPeriod) == 0;
  };
  const size_t size = stated.required_count(kWindowSizeKey);
  std::vector<size_t> windows = read_listed_windows(model, size, is_usually_global);
  keep_listed_windows(model, size, windows);
  if (stated.from_gguf()) return windows;

  const Name key{"", "layer_rope_theta"};
  const Json listed = stated.value(key);
  Json usual = Json::array();
  Json expected = Json::array();
  for (size_t layer = 0; layer < layers; ++layer) {
    usual.push_back(is_usually_global(layer) ? 0 : rope_base);
    expected.push_back(windows[layer] == 0 ? 0 : rope_base);
  }
  if ((listed.is_null() ? usual : listed) != expected)
    stated.refuse(key, "must be rope_theta for each layer with a window, and 0 for the others");
  return windows;
}

// llama.cpp has no key for it.
float read_epsilon_after(Declaration& model) {
  constexpr float kUsual = 1e-8F;
  const Name key{"attention.post_norm_rms_epsilon", "post_norm_eps"};
  const float epsilon = model.stated.positive(key).value_or(kUsual);
  if (epsilon == kUsual) return epsilon;
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_number(key, epsilon);
    gguf.unread_elsewhere.push_back(key.folder);
  });
  return epsilon;
}

void read_ends(Declaration& model) {
  model.ends().logit_scale = model.keep_positive({"logit_scale", "output_multiplier"});
  model.ends().embedding_norm = fixed_norm(model.dimensions().width, model.epsilon);
  read_logit_cap(model);
}

// The model's norm of each head has one gain for all channels, which only a GGUF has a tensor for.
NormWeights declare_head_norm(const Layer& layer, const char* tensor, size_t size, float gain) {
  Declaration& model = layer.model;
  const Name name = layer.prefix + Name{tensor, ""};
  if (model.stated.from_gguf()) {
    return {model.manifest().require(name, {size}, {.gguf = {Order::paired(size, size)}}),
            model.epsilon};
  }
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.vectors.push_back({name.gguf, std::vector(size, gain)});
  });
  return fixed_norm(size, model.epsilon, gain);
}

}  // namespace
}  // namespace muse_glimmer

std::unique_ptr<Architecture> describe_muse_glimmer(const Checkpoint& checkpoint) {
  using muse_glimmer::declare_head_norm;
  Declaration model(checkpoint, {.folder_defaults = muse_glimmer::kFolderDefaults,
                                 .gguf_pairs_rotary_rows = true,
                                 .folder_norm_offset = 1,
                                 .offsets_final_norm = false});
  model.manifest().spare({"", "model.vision_"});
  muse_glimmer::read_ends(model);
  GroupedAttention usual = read_attention(model);
  usual.rope->base = model.stated.positive({"rope.freq_base_swa", ""}).value_or(usual.rope->base);
  const AttentionShape& shape = usual.shape;
  const float query_gain = model.stated.positive({"", "qk_scale_factor"}).value_or(1);
  const std::vector<size_t> windows = muse_glimmer::read_windows_and_ropes(model, usual.rope->base);
  const float epsilon_after = muse_glimmer::read_epsilon_after(model);
  const GatedFeedForward feed_forward = read_feed_forward(model);

  for (const Layer& layer : model.layers()) {
    GroupedAttention attention = declare(layer, usual);
    attention.window = windows[layer.index];
    if (attention.window == 0) attention.rope.reset();
    attention.query_norm =
        declare_head_norm(layer, "attn_q_norm.weight", shape.head_size, query_gain);
    attention.key_norm = declare_head_norm(layer, "attn_k_norm.weight", shape.head_size, 1);
    attention.gate = layer.linear({"attn_gate", "self_attn.gate_proj"}, shape.query_width(),
                                  model.dimensions().width);
    model.add_block({
        {layer.norm(kAttentionNorm), attention,
         layer.norm({"post_attention_norm", "post_attention_layernorm"}, 0, epsilon_after)},
        {layer.norm({"ffn_norm", "pre_feedforward_layernorm"}), declare(layer, feed_forward),
         layer.norm({"post_ffw_norm", "post_feedforward_layernorm"}, 0, epsilon_after)},
    });
  }
  return model.finish();
}

}  // namespace lathe
