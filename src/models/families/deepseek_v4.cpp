// DeepSeek V4: attention over a window and over summaries of what lies before it, within several
// residual streams. Every layer has experts, which the first few take from a table by token.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "models/declare/connections.h"
#include "models/declare/experts.h"
#include "models/declare/summarised_attention.h"
#include "models/families.h"

namespace lathe {
namespace {

constexpr std::string_view kDeepSeek4Defaults = R"({
  "vocab_size": 129280, "hidden_size": 4096, "num_hidden_layers": 43,
  "max_position_embeddings": 1048576, "rope_theta": 10000, "compress_rope_theta": 160000,
  "num_attention_heads": 64, "num_key_value_heads": 1, "head_dim": 512, "q_lora_rank": 1024,
  "sliding_window": 128, "o_groups": 8, "o_lora_rank": 1024,
  "index_n_heads": 64, "index_head_dim": 128, "index_topk": 512,
  "hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20,
  "n_routed_experts": 256, "num_experts_per_tok": 6, "moe_intermediate_size": 2048,
  "n_shared_experts": 1, "routed_scaling_factor": 1.5, "swiglu_limit": 10, "num_hash_layers": 3})";

constexpr std::array kDeepSeek4Spellings{Respelling{"input_layernorm", "attn_norm"},
                                         Respelling{"post_attention_layernorm", "ffn_norm"},
                                         Respelling{"mlp.", "ffn."},
                                         Respelling{"e_score_correction_bias", "bias"},
                                         Respelling{"gate_proj", "w1"},
                                         Respelling{"down_proj", "w2"},
                                         Respelling{"up_proj", "w3"}};

ExpertSettings read_softplus_experts(Declaration& model) {
  check_activation(model.stated, Activation::kSilu);
  model.require_values({{"scoring_func", "sqrtsoftplus"}, {"norm_topk_prob", true}});
  return read_experts(
      model, {.router = {.gating = RouterSettings::Gating::kRootOfSoftplus, .normalises = true},
              .activation = {.limit = read_swiglu_limit(model)}});
}

size_t read_layers_with_tables(Declaration& model) {
  const Name key{"hash_layer_count", "num_hash_layers"};
  const Name kinds_key{"", "mlp_layer_types"};
  const std::vector<std::string> kinds = model.stated.texts(kinds_key);
  const size_t count = kinds.empty() ? model.stated.count(key, 0).value_or(0)
                                     : std::count(kinds.begin(), kinds.end(), "hash_moe");
  for (size_t layer = 0; layer < kinds.size(); ++layer) {
    if (kinds[layer] != (layer < count ? "hash_moe" : "moe"))
      model.stated.refuse(kinds_key, "must list any hash_moe layers first, and then only moe");
  }
  model.keep_in_gguf([=](GgufSettings& gguf) { gguf.set_count(key, count); });
  return count;
}

}  // namespace

std::unique_ptr<Architecture> describe_deepseek_v4(const Checkpoint& checkpoint) {
  Declaration model(checkpoint, {.folder_defaults = kDeepSeek4Defaults,
                                 .rotary_share = 0.125,
                                 .folder_spellings = kDeepSeek4Spellings});
  const BalancedConnection streams = read_balanced_streams(model);
  const std::vector<SummarisedAttention> attention = read_summarised_attention(model);
  const ExpertSettings experts = read_softplus_experts(model);
  const size_t with_tables = read_layers_with_tables(model);

  for (const Layer& layer : model.layers()) {
    const Residual mixer{layer.norm(kAttentionNorm), declare(layer, attention[layer.index])};
    MixtureOfExperts mixture = declare(layer, experts);
    if (layer.index < with_tables)
      mixture.routed.by_token = declare_expert_table(layer, experts.router);
    model.add_block(connect(layer, streams, mixer, {layer.norm(kFeedForwardNorm), mixture}));
    model.manifest().spare(layer.prefix + Name{"exp_probs_b_vl.", "ffn.gate.bias_vl"});  // images'
  }
  declare_last_mix(model, streams);
  model.manifest().spare({"", "model.mtp."});
  return model.finish();
}

}  // namespace lathe
