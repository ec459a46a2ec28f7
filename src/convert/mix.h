#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "formats/ternary_tensor.h"

// Which type each tensor gets. The choices are llama.cpp's, so that a name such as Q4_K_M means
// the same size and speed everywhere.
namespace lathe::convert {

// The values are those of `general.file_type`.
enum class MixId : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ40 = 2,
  kQ80 = 7,
  kQ3KM = 12,
  kQ4KS = 14,
  kQ4KM = 15,
  kQ5KM = 17,
  kQ6K = 18,
  kBf16 = 32,
  kTq10 = 36,
  kTq20 = 37,
  kI2s = 40,  // as bitnet.cpp has it
};

struct Mix {
  std::string_view name;
  MixId id;
  BlockType usual;  // for the matrices that no rule raises

  bool is_float() const { return block_info(usual).weights == 1; }
};

inline constexpr std::array kMixes{
    Mix{"f32", MixId::kF32, BlockType::F32},      Mix{"f16", MixId::kF16, BlockType::F16},
    Mix{"bf16", MixId::kBf16, BlockType::BF16},   Mix{"q8_0", MixId::kQ80, BlockType::Q8_0},
    Mix{"q6_k", MixId::kQ6K, BlockType::Q6_K},    Mix{"q5_k_m", MixId::kQ5KM, BlockType::Q5_K},
    Mix{"q4_k_m", MixId::kQ4KM, BlockType::Q4_K}, Mix{"q4_k_s", MixId::kQ4KS, BlockType::Q4_K},
    Mix{"q3_k_m", MixId::kQ3KM, BlockType::Q3_K}, Mix{"q4_0", MixId::kQ40, BlockType::Q4_0},
    Mix{"i2_s", MixId::kI2s, kI2sType},           Mix{"tq2_0", MixId::kTq20, BlockType::TQ2_0},
    Mix{"tq1_0", MixId::kTq10, BlockType::TQ1_0},
};

// Throws `UsageError`, listing the names.
const Mix& mix_named(std::string_view name);

// What the rules ask about a model.
struct MixContext {
  size_t layers = 0;
  bool ties_embedding = false;
  bool is_70b = false;  // Llama or Qwen2 of 80 layers, whose values are few for their weight
  bool calibrated = false;
};

struct TypeChoice {
  BlockType wanted;
  BlockType type;  // another one if the rows are not whole blocks of `wanted`
};

TypeChoice choose_type(const Mix& mix, const MixContext& model, std::string_view gguf_name,
                       std::span<const size_t> shape);

}  // namespace lathe::convert
