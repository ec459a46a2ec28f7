// Gemma 3's text model. Most layers see only a window, and turn their heads by a RoPE of their own.
// Each half of a block is normalised before and after, and the embedding is scaled up.
// EmbeddingGemma is the same with attention that goes both ways.
#include <cmath>

#include "base/log.h"
#include "models/declare/attention.h"
#include "models/declare/feed_forward.h"
#include "models/declare/logits.h"
#include "models/declare/windows.h"
#include "models/families.h"

namespace lathe {
namespace gemma3 {
namespace {

constexpr std::string_view kFolderDefaults = R"({
    "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "query_pre_attn_scalar": 256, "sliding_window": 4096,
    "max_position_embeddings": 131072, "tie_word_embeddings": true,
    "hidden_activation": "gelu_pytorch_tanh"})";

void refuse_relatives(const Settings& stated) {
  if (const Name key{"attn_logit_softcapping", "attn_logit_softcapping"}; stated.positive(key)) {
    stated.refuse(key, "is set, but Gemma 3 does not cap its scores; remove it");
  }
}

// llama.cpp's files do not state it: llama.cpp knows the 27B model by its depth, and takes the head
// size for the others. The shape of attention tells them apart even after layers were added or
// pruned.
float read_score_scale(Declaration& model, const AttentionShape& shape) {
  const Name key{"attention.scale", ""};
  const Dimensions& sizes = model.dimensions();
  const size_t by_depth = sizes.layers == 62 ? sizes.width / shape.heads : shape.head_size;
  std::optional<double> divisor = model.stated.positive({"", "query_pre_attn_scalar"});
  if (!divisor && sizes.width == 5376 && shape.head_size == 128) divisor = 168;
  if (!divisor && (shape.head_size == 256 || by_depth == shape.head_size))
    divisor = shape.head_size;
  if (const std::optional<double> scale = model.stated.positive(key)) return *scale;
  if (!divisor) {
    model.stated.refuse(key,
                        "is missing, and the model's shape does not imply it; give --override-kv "
                        "gemma3.attention.scale=float:X, where X is 1 over the root of the "
                        "query_pre_attn_scalar in its config.json");
  }
  const float scale = 1 / std::sqrt(*divisor);
  model.keep_in_gguf([=](GgufSettings& gguf) {
    gguf.set_number(key, scale);
    if (divisor != by_depth) gguf.unread_elsewhere.emplace_back("query_pre_attn_scalar");
  });
  return scale;
}

}  // namespace
}  // namespace gemma3

bool is_embedding_gemma(const Checkpoint& checkpoint) {
  return checkpoint.architecture() == "gemma-embedding" ||
         (checkpoint.architecture() == "gemma3_text" &&
          Settings(checkpoint).flag({"", "use_bidirectional_attention"}).value_or(false));
}

std::unique_ptr<Architecture> describe_gemma3(const Checkpoint& checkpoint) {
  Declaration model(
      checkpoint,
      {.folder_defaults = gemma3::kFolderDefaults, .rope_base = 1e6, .folder_norm_offset = 1});
  gemma3::refuse_relatives(model.stated);
  if (is_embedding_gemma(checkpoint)) model.make_encoder();
  model.ends().embedding_scale = std::sqrt(static_cast<float>(model.dimensions().width));
  read_logit_cap(model);

  GroupedAttention global = read_attention(model, "rope_parameters.full_attention");
  global.scale = gemma3::read_score_scale(model, global.shape);
  model.dimensions().sees_whole_images = global.sees_whole_images = !global.is_two_way;
  GroupedAttention local = global;
  local.rope = read_window_rope(model, local.shape.head_size);
  const std::vector<size_t> windows = read_windows(model, /*usual_period=*/6);
  const GatedFeedForward feed_forward = read_feed_forward(model, Activation::kGeluTanh);

  for (const Layer& layer : model.layers()) {
    local.window = windows[layer.index];
    model.add_block({
        {layer.norm(kAttentionNorm),
         declare(layer, local.window == 0 ? global : local, {.head_norms = true}),
         layer.norm({"post_attention_norm", "post_attention_layernorm"})},
        {layer.norm({"ffn_norm", "pre_feedforward_layernorm"}),  //
         declare(layer, feed_forward), layer.norm({"post_ffw_norm", "post_feedforward_layernorm"})},
    });
  }
  if (checkpoint.architecture() == "gemma-embedding" &&
      checkpoint.find("dense_2.weight") == nullptr) {
    log::warning(
        "this file lacks EmbeddingGemma's Dense modules, so its vectors are not the "
        "published model's; convert the model's folder with `lathe convert`");
  }
  return model.finish();
}

}  // namespace lathe
