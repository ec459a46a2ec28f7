#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "models/architecture.h"

namespace lathe {

using Describe = std::unique_ptr<Architecture>(const Checkpoint& checkpoint);
Describe describe_llama, describe_qwen2, describe_qwen3, describe_qwen3_moe;
Describe describe_qwen35, describe_qwen35_moe, describe_qwen3_next;
Describe describe_glm_dsa, describe_glm_flash, describe_glm5_next;
Describe describe_deepseek_v3, describe_deepseek_v32, describe_deepseek_v4, describe_gpt_oss;
Describe describe_qwen4, describe_qwen4_moe;
Describe describe_ouro, describe_nanbeige, describe_keystone_plt, describe_loopcoder;
Describe describe_bitnet, describe_gemma3, describe_smollm3, describe_mistral3;
Describe describe_gemma4, describe_gemma4_unified, describe_muse_glimmer, describe_inkling;
Describe describe_lfm2, describe_lfm2_moe;
Describe describe_bert, describe_nomic_bert;
bool is_silu_bitnet(const Checkpoint& checkpoint);
bool is_embedding_gemma(const Checkpoint& checkpoint);
// For a Gemma 4 model.
std::shared_ptr<const PredictionHead> describe_assistant(const Checkpoint& file,
                                                         const Architecture& model);

struct Family {
  std::string_view model_type;         // in config.json
  std::string_view gguf_architecture;  // several families may share one
  Describe* describe;
};

inline constexpr std::array kFamilies{
    Family{"llama", "llama", describe_llama},
    Family{"mistral", "llama", describe_llama},
    Family{"ministral3", "mistral3", describe_mistral3},
    Family{"smollm3", "smollm3", describe_smollm3},
    Family{"qwen2", "qwen2", describe_qwen2},
    Family{"qwen3", "qwen3", describe_qwen3},
    Family{"qwen3_moe", "qwen3moe", describe_qwen3_moe},
    Family{"qwen3_next", "qwen3next", describe_qwen3_next},
    Family{"qwen3_5_text", "qwen35", describe_qwen35},
    Family{"qwen3_5_moe_text", "qwen35moe", describe_qwen35_moe},
    Family{"qwen4_text", "qwen4", describe_qwen4},
    Family{"qwen4_moe_text", "qwen4exp", describe_qwen4_moe},
    Family{"qwen4_exp_text", "qwen4exp", describe_qwen4_moe},
    Family{"gemma3_text", "gemma3", describe_gemma3},
    Family{"gemma4_text", "gemma4", describe_gemma4},
    Family{"gemma4_unified_text", "gemma4", describe_gemma4_unified},
    Family{"muse_glimmer_text", "muse-glimmer", describe_muse_glimmer},
    Family{"gpt_oss", "gpt-oss", describe_gpt_oss},
    Family{"deepseek_v3", "deepseek2", describe_deepseek_v3},
    Family{"deepseek_v32", "deepseek32", describe_deepseek_v32},
    Family{"deepseek_v4", "deepseek4", describe_deepseek_v4},
    Family{"kimi_k2", "deepseek2", describe_deepseek_v3},
    Family{"glm_moe_dsa", "glm-dsa", describe_glm_dsa},
    Family{"glm4_moe_lite", "deepseek2", describe_glm_flash},
    Family{"lfm2", "lfm2", describe_lfm2},
    Family{"lfm2_moe", "lfm2moe", describe_lfm2_moe},
    Family{"glm5_next", "glm5-next", describe_glm5_next},
    Family{"glm5_next_text", "glm5-next", describe_glm5_next},
    Family{"glm5next", "glm5next", describe_glm5_next},
    Family{"ouro", "ouro", describe_ouro},
    Family{"nanbeige", "nanbeige", describe_nanbeige},
    Family{"inkling2_loop", "inkling2_loop", describe_inkling},
    Family{"inkling2_loop_text", "inkling2_loop", describe_inkling},
    Family{"keystone_plt", "keystone_plt", describe_keystone_plt},
    Family{"iquestpltcoder", "iquestpltcoder", describe_loopcoder},
    Family{"bitnet", "bitnet-b1.58", describe_bitnet},
    Family{"bitnet-25", "bitnet-25", describe_bitnet},
    Family{"bert", "bert", describe_bert},
    Family{"roberta", "bert", describe_bert},
    Family{"xlm-roberta", "bert", describe_bert},
    Family{"nomic_bert", "nomic-bert", describe_nomic_bert},
};

// No name marks its folders, so `is_silu_bitnet` finds them.
inline constexpr Family kSiluBitnet{"bitnet", "bitnet", describe_bitnet};
// Its folders have Gemma 3's name, so `is_embedding_gemma` finds them.
inline constexpr Family kEmbeddingGemma{"gemma3_text", "gemma-embedding", describe_gemma3};

}  // namespace lathe
