// LFM2 has a short gated convolution in place of most attention layers. LFM2-MoE has routed experts
// after its first layers.
#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"
#include "models/declare/attention.h"
#include "models/declare/experts.h"
#include "models/families.h"
#include "parts/convolution.h"

namespace lathe {
namespace lfm2 {
namespace {

constexpr auto kFolderSpellings = std::to_array<Respelling>({
    {"input_layernorm", "operator_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {".o_proj", ".out_proj"},
    {".q_norm", ".q_layernorm"},
    {".k_norm", ".k_layernorm"},
    {"mlp.", "feed_forward."},
    {".gate_proj", ".w1"},
    {".up_proj", ".w3"},
    {"forward.down_proj", "forward.w2"},
    {"{}.down_proj", "{}.w2"},
    {"gate.e_score_correction_bias", "expert_bias"},
});

const Conventions kConventions{
    .folder_defaults = R"({"num_key_value_heads": 8, "max_position_embeddings": 128000,
      "norm_eps": 1e-5, "tie_word_embeddings": true, "conv_L_cache": 3})",
    .rope_base = 1e6,
    .final_norm = {"token_embd_norm", "model.embedding_norm"},
    .folder_epsilon_key = "norm_eps",
    .folder_spellings = kFolderSpellings};

void refuse_variants(const Settings& stated) {
  const auto is_two_way = [](const std::string& name) { return contains(name, "Bidirectional"); };
  if (const Name key{"attention.causal", "architectures"};
      stated.from_gguf() ? !stated.flag(key).value_or(true)
                         : std::ranges::any_of(stated.texts(key), is_two_way)) {
    stated.refuse(key, "marks an encoder, but lathe runs this family only with causal attention");
  }
  if (const Name key{"embedding_length_out", ""}; stated.count(key))
    stated.refuse(key, "marks a last projection of embeddings, which lathe does not run");
  if (const Name key{"attention.sliding_window", ""}; stated.count(key, 0).value_or(0) > 0)
    stated.refuse(key, "is set, but lathe runs this family without a window");
  if (const Name key{"", "conv_bias"}; stated.flag(key).value_or(false))
    stated.refuse(key, "is true, but lathe's convolutions have no bias");
}

// A GGUF gives a convolution 0 KV heads. A folder names each layer's kind, or lists those that
// attend.
std::vector<bool> read_attending_layers(Declaration& model, size_t kv_heads) {
  const Settings& stated = model.stated;
  const Name key{kKvHeadsKey.gguf, "layer_types"};
  const Name list_key{"", "full_attn_idxs"};
  const Json kinds = stated.value(key);
  std::vector<bool> attends(model.dimensions().layers, true);
  if (kinds.is_array() && kinds.size() == attends.size()) {
    for (size_t layer = 0; layer < attends.size(); ++layer) {
      const Json& kind = kinds[layer];
      if (!stated.from_gguf() && kind != "conv" && kind != "full_attention") {
        stated.refuse(key, fmt::format("holds {:.40}, but this family's layers are conv or "
                                       "full_attention",
                                       dump_json(kind)));
      }
      attends[layer] = kind != "conv" && kind != 0;
    }
  } else if (!kinds.is_null()) {
    stated.refuse(key, "must be a list with an entry for each layer");
  } else if (const Json listed = stated.value(list_key); !listed.is_null()) {
    if (!listed.is_array()) stated.refuse(list_key, "must be a list of layers");
    for (size_t layer = 0; layer < attends.size(); ++layer)
      attends[layer] = std::find(listed.begin(), listed.end(), Json(layer)) != listed.end();
  }
  std::vector<uint32_t> heads(attends.begin(), attends.end());
  for (uint32_t& count : heads) count *= kv_heads;
  model.keep_in_gguf([heads](GgufSettings& gguf) { gguf.keys.set(kKvHeadsKey.gguf, heads); });
  return attends;
}

ShortConvolution read_short_convolution(Declaration& model) {
  const Name key{"shortconv.l_cache", "conv_L_cache"};
  const size_t taps = model.stated.count_within(key, 2, kMostTaps);
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_count(key, taps); });
  ShortConvolution part;
  part.convolution.shape = {model.dimensions().width, taps};
  return part;
}

ShortConvolution declare_convolution(const Layer& layer, ShortConvolution part) {
  const ConvolutionShape& shape = part.convolution.shape;
  const size_t width = shape.channels;
  Manifest& manifest = layer.model.manifest();
  part.convolution.weights = {manifest.require_floats(
      layer.full_name({"shortconv.conv", "conv.conv"}).weight(), {width, shape.taps})};
  part.input = layer.linear({"shortconv.in_proj", "conv.in_proj"}, 3 * width, width);
  part.output = layer.linear({"shortconv.out_proj", "conv.out_proj"}, width, width);
  return part;
}

// A folder may state a size from which the real one is derived.
GatedFeedForward read_adjusted_feed_forward(Declaration& model) {
  const Settings& stated = model.stated;
  const Name own_key{"", "block_ff_dim"};
  const Name key = stated.count(own_key) ? own_key : kFeedForwardKey;
  auto hidden = static_cast<double>(stated.required_count(key));
  if (!stated.from_gguf() && stated.flag({"", "block_auto_adjust_ff_dim"}).value_or(true)) {
    hidden = std::floor(2 * hidden / 3);
    const Name factor_key{"", "block_ffn_dim_multiplier"};
    if (const auto factor = stated.positive(factor_key); factor || !stated.mentions(factor_key)) {
      const auto step = static_cast<double>(stated.count({"", "block_multiple_of"}).value_or(256));
      hidden = std::ceil(std::floor(hidden * factor.value_or(1)) / step) * step;
    }
  }
  if (hidden < 1 || hidden > Settings::kMaxCount)
    stated.refuse(key, fmt::format("comes to a feed-forward of {}", hidden));
  return sized_feed_forward(model, static_cast<size_t>(hidden), Activation::kSilu);
}

ExpertSettings read_biased_experts(Declaration& model) {
  const Settings& stated = model.stated;
  if (const Name key{"", "use_expert_bias"}; !stated.flag(key).value_or(true))
    stated.refuse(key, "is false, but this family's routers have a bias");
  const size_t dense_layers =
      stated.count({"", "num_dense_layers"}, 0).value_or(stated.from_gguf() ? 0 : 2);
  const ExpertSettings experts = read_experts(
      model, {.router = {.gating = RouterSettings::Gating::kSigmoid, .normalises = true},
              .dense_layers = dense_layers});
  if (!experts.router.normalises) model.mark_unread_elsewhere("norm_topk_prob");
  if (experts.router.scale != 1) model.mark_unread_elsewhere("routed_scaling_factor");
  return experts;
}

std::unique_ptr<Architecture> describe_blocks(Declaration& model, const GatedFeedForward& dense,
                                              const ExpertSettings& experts) {
  refuse_variants(model.stated);
  const GroupedAttention attention = read_attention(model);
  const std::vector<bool> attends = read_attending_layers(model, attention.shape.kv_heads);
  const ShortConvolution convolution = read_short_convolution(model);

  for (const Layer& layer : model.layers()) {
    const NormWeights norm = layer.norm(kAttentionNorm);
    model.add_block({attends[layer.index]
                         ? Residual(norm, declare(layer, attention, {.head_norms = true}))
                         : Residual(norm, declare_convolution(layer, convolution)),
                     dense_or_experts(layer, dense, experts)});
  }
  return model.finish();
}

}  // namespace
}  // namespace lfm2

std::unique_ptr<Architecture> describe_lfm2(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, lfm2::kConventions);
  return lfm2::describe_blocks(model, lfm2::read_adjusted_feed_forward(model),
                               {.dense_layers = model.dimensions().layers});
}

std::unique_ptr<Architecture> describe_lfm2_moe(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, lfm2::kConventions);
  const GatedFeedForward dense = read_feed_forward(model);
  return lfm2::describe_blocks(model, dense, lfm2::read_biased_experts(model));
}

}  // namespace lathe
