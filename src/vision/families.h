#pragma once

#include <array>
#include <string_view>

#include "vision/encoder.h"

namespace lathe::vision {

using DescribeEncoder = Encoder(const Checkpoint& checkpoint);
DescribeEncoder describe_moonvit, describe_idefics3;

struct EncoderFamily {
  std::string_view model_type;      // in config.json
  std::string_view projector_type;  // in a GGUF
  DescribeEncoder* describe;
};

inline constexpr std::array kEncoderFamilies{
    EncoderFamily{"glm5v", "glm5v", describe_moonvit},
    EncoderFamily{"kimi_k25", "kimik25", describe_moonvit},
    EncoderFamily{"idefics3", "idefics3", describe_idefics3},
    EncoderFamily{"smolvlm", "idefics3", describe_idefics3},
};

}  // namespace lathe::vision
