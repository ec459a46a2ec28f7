#pragma once

// In order of use: each header builds on those before it.
#include "device/cpu/kernels/generic/maths.h"
#include "device/cpu/kernels/generic/strip.h"

#include "device/cpu/kernels/generic/quantize.h"

#include "device/cpu/kernels/generic/block_types.h"
#include "device/cpu/kernels/generic/expanded_types.h"
#include "device/cpu/kernels/generic/quantized_matmul.h"

#include "device/cpu/kernels/generic/bonsai_matmul.h"
#include "device/cpu/kernels/generic/codebook_matmul.h"
#include "device/cpu/kernels/generic/codebook_types.h"

#include "device/cpu/kernels/generic/float_matmul.h"
#include "device/cpu/kernels/generic/ternary_matmul.h"

#include "device/cpu/kernels/generic/cache_types.h"

#include "device/cpu/kernels/generic/attention.h"

#include "device/cpu/kernels/generic/latent_attention.h"
#include "device/cpu/kernels/generic/peaks.h"
#include "device/cpu/kernels/generic/recurrence.h"
#include "device/cpu/kernels/generic/row_attention.h"

namespace lathe::kernels::LATHE_ISA {

template <class Type>
constexpr MatrixKernel kFloat{&kFloatInput, pack<Type>, multiply_floats<Type>};

template <class Type>
constexpr MatrixKernel kQuantized{&kQuantizedInput<Type::kForm>, pack<Type>,
                                  multiply_quantized<Type>};

template <class Type, class Expanded = typename Type::Expanded>
constexpr MatrixKernel kExpanded{&kQuantizedInput<Expanded::kForm>, pack_expanded<Type>,
                                 multiply_quantized<Expanded>};

template <class Type>
constexpr auto compact_product() {
  constexpr bool kCanInsert = requires { insert_shorts(Type::kGrid.entries, nullptr); };
  if constexpr (kCanInsert && std::is_same_v<Type, Iq3Xxs>) {
    return multiply_quantized<Inserted<Type>>;
  } else {
    return multiply_compact<Type>;
  }
}

template <class Type, class Expanded = typename Type::Expanded>
constexpr MatrixKernel kCodebook{&kQuantizedInput<Expanded::kForm>, pack<Type>,
                                 compact_product<Type>(), &kExpanded<Type>,
                                 Expanded::kLayout.bytes};

inline MatrixKernel matrix(BlockType type) {
  // clang-format off
  switch (type) {
    case BlockType::F32: return kFloat<F32>;
    case BlockType::F16: return kFloat<F16>;
    case BlockType::BF16: return kFloat<Bf16>;
    case BlockType::Q4_0: return kQuantized<Q40>;
    case BlockType::Q4_1: return kQuantized<Q41>;
    case BlockType::Q5_0: return kQuantized<Q50>;
    case BlockType::Q5_1: return kQuantized<Q51>;
    case BlockType::Q8_0: return kQuantized<Q80>;
    case BlockType::Q2_K: return kQuantized<Q2K>;
    case BlockType::Q3_K: return kQuantized<Q3K>;
    case BlockType::Q4_K: return kQuantized<Q4K>;
    case BlockType::Q5_K: return kQuantized<Q5K>;
    case BlockType::Q6_K: return kQuantized<Q6K>;
    case BlockType::IQ4_NL: return kQuantized<Iq4Nl>;
    case BlockType::IQ4_XS: return kQuantized<Iq4Xs>;
    case BlockType::Q1_0: return kBonsai<BitCodes<128, 1>>;
    case BlockType::Q2_0: return kBonsai<BitCodes<64, 2>>;
    case BlockType::PQ2_0: return kBonsai<BitCodes<128, 2>>;
    case BlockType::PTQ1_0: return kBonsai<TritCodes>;
    case BlockType::MXFP4: return kQuantized<Mxfp4>;
    case BlockType::NVFP4: return kQuantized<Nvfp4>;
    case BlockType::IQ1_S: return kCodebook<Iq1S>;
    case BlockType::IQ1_M: return kCodebook<Iq1M>;
    case BlockType::IQ2_XXS: return kCodebook<Iq2Xxs>;
    case BlockType::IQ2_XS: return kCodebook<Iq2Xs>;
    case BlockType::IQ2_S: return kCodebook<Iq2S>;
    case BlockType::IQ3_XXS: return kCodebook<Iq3Xxs>;
    case BlockType::IQ3_S: return kCodebook<Iq3S>;
    case BlockType::TQ1_0:
    case BlockType::TQ2_0: break;
  }
  // clang-format on
  __builtin_trap();
}

constexpr Kernels make_table(const char* name) {
  return {.name = name,
          .strip_rows = kStripRows,
          .max_queries = kFloatTokens,
          .matrix = matrix,
          .ternary = ternary,
          .cache = cache,
          .repeat_cached = repeat_cached,
          .attend = attend,
          .attend_segment = attend_segment,
          .merge_parts = merge_parts,
          .cache_row = cache_row,
          .attend_latent = attend_latent,
          .score_index = score_index,
          .attend_rows = attend_rows,
          .score_unweighted_index = score_unweighted_index,
          .convolve = convolve,
          .delta_steps = delta_steps,
          .rms_norm = rms_norm,
          .layer_norm = layer_norm,
          .gelu_tanh = gelu_tanh,
          .gelu_exact = gelu_exact,
          .soft_cap = soft_cap,
          .add = add,
          .multiply = multiply,
          .add_scaled = add_scaled,
          .scale = scale,
          .silu_multiply = silu_multiply,
          .sigmoid_multiply = sigmoid_multiply,
          .relu2_multiply = relu2_multiply,
          .rotate = rotate,
          .dot = dot_product,
          .log_sum_exp = log_sum_exp,
          .peaks = kPeaks};
}

}  // namespace lathe::kernels::LATHE_ISA
