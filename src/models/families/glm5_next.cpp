// GLM-5.3-Flash: three Kimi delta layers to each of sparse latent attention, which has no RoPE and
// an index over pooled keys. It has several residual streams, and limits within its SwiGLU.
#include <nlohmann/json.hpp>

#include "models/declare/connections.h"
#include "models/declare/experts.h"
#include "models/declare/kimi_delta.h"
#include "models/declare/latent_attention.h"
#include "models/families.h"

namespace lathe {
namespace {

constexpr std::string_view kGlm5NextDefaults = R"({
  "vocab_size": 154880, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 45,
  "max_position_embeddings": 1048576, "rms_norm_eps": 1e-5, "swiglu_limit": 10,
  "num_attention_heads": 64, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_rope_head_dim": 0,
  "qk_nope_head_dim": 256, "v_head_dim": 256,
  "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048, "index_kpool": 16,
  "linear_num_heads": 64, "linear_head_dim": 128, "linear_conv_kernel_dim": 4,
  "hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20,
  "n_routed_experts": 288, "num_experts_per_tok": 8, "moe_intermediate_size": 2048,
  "n_shared_experts": 1, "first_k_dense_replace": 3, "routed_scaling_factor": 2.5,
  "norm_topk_prob": true})";

// A GGUF gives the other layers no KV heads.
std::vector<bool> read_latent_layers(Declaration& model) {
  const Name key{"attention.head_count_kv", "layer_types"};
  const Json kinds = model.stated.value(key);
  const bool is_usual = kinds.is_null() && !model.stated.from_gguf();
  std::vector<bool> attends(model.dimensions().layers);
  for (size_t layer = 0; layer < attends.size(); ++layer) {
    Json kind = kinds.is_array() && layer < kinds.size() ? kinds[layer] : Json();
    if (is_usual) kind = layer % 4 == 3 ? 1 : 0;
    attends[layer] = kind == 1 || kind == "indexed_attention" || kind == "full_attention" ||
                     kind == "deepseek_sparse_attention";
    if (!attends[layer] && kind != 0 && kind != "linear_attention")
      model.stated.refuse(key, "must say of each layer whether its attention is linear or indexed");
  }
  model.keep_in_gguf([=](GgufSettings& gguf) {
    std::vector<int32_t> kv_heads(attends.begin(), attends.end());
    kv_heads.resize(kv_heads.size() + gguf.prediction_layers, 1);
    gguf.keys.set(key.gguf, kv_heads);
  });
  return attends;
}

}  // namespace

std::unique_ptr<Architecture> describe_glm5_next(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, {.folder_defaults = kGlm5NextDefaults});
  // transformers ignores these, but other engines take them to turn a part of the model off.
  model.require_values({{"mhc", true}, {"mla_use_nope", true}, {"index_kpool_compress", true}});
  const BalancedConnection streams = read_balanced_streams(model);
  LatentAttention attention = read_unrotated_latent_attention(model);
  const std::vector<bool> attends = read_latent_layers(model);
  const std::vector<bool> has_index = read_pooling_index(model, attention, attends);
  const GatedDelta delta = read_kimi_delta(model, attention.heads);
  GatedFeedForward dense = read_feed_forward(model);
  ExpertSettings experts =
      read_experts(model, {.router = {.gating = RouterSettings::Gating::kSigmoid}});
  dense.activation.limit = experts.activation.limit = read_swiglu_limit(model);

  return model.finish_with_head([&](const Layer& layer) -> Block {
    const NormWeights norm = layer.norm(kAttentionNorm);
    // The prediction head has one plain residual stream.
    if (layer.index == attends.size()) {
      return {{norm, declare(layer, attention, /*has_index=*/true)},
              dense_or_experts(layer, dense, experts)};
    }
    const Residual mixer = attends[layer.index]
                               ? Residual{norm, declare(layer, attention, has_index[layer.index])}
                               : Residual{norm, declare_kimi_delta(layer, delta)};
    return connect(layer, streams, mixer, dense_or_experts(layer, dense, experts));
  });
}

}  // namespace lathe
