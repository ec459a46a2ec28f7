#pragma once

#include <array>
#include <string_view>

#include "vision/encoder.h"

namespace lathe::vision {

using DescribeEncoder = Encoder(const Checkpoint& checkpoint);
DescribeEncoder describe_moonvit, describe_idefics3, describe_qwen_vit, describe_gemma3_vit;
DescribeEncoder describe_gemma4_vit, describe_gemma4_embedder, describe_glm5_next_vit;

struct EncoderFamily {
  std::string_view model_type;      // in config.json
  std::string_view projector_type;  // in a GGUF
  DescribeEncoder* describe;
  // If a later family has the same `projector_type`, a tensor that only this one's GGUFs have.
  std::string_view own_tensor = {};
};

inline constexpr std::array kEncoderFamilies{
    EncoderFamily{"glm5_next", "glm5v", describe_glm5_next_vit, "mm.patch_merger.weight"},
    EncoderFamily{"glm5v", "glm5v", describe_moonvit},
    EncoderFamily{"kimi_k25", "kimik25", describe_moonvit},
    EncoderFamily{"idefics3", "idefics3", describe_idefics3},
    EncoderFamily{"smolvlm", "idefics3", describe_idefics3},
    EncoderFamily{"qwen3_5", "qwen3vl_merger", describe_qwen_vit},
    EncoderFamily{"qwen3_5_moe", "qwen3vl_merger", describe_qwen_vit},
    EncoderFamily{"qwen4", "qwen3vl_merger", describe_qwen_vit},
    EncoderFamily{"qwen4_moe", "qwen3vl_merger", describe_qwen_vit},
    EncoderFamily{"qwen4_exp", "qwen3vl_merger", describe_qwen_vit},
    EncoderFamily{"gemma3", "gemma3", describe_gemma3_vit},
    EncoderFamily{"gemma4", "gemma4v", describe_gemma4_vit},
    EncoderFamily{"gemma4_unified", "gemma4uv", describe_gemma4_embedder},
};

}  // namespace lathe::vision
