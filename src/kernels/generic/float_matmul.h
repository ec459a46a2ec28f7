#pragma once

#include "kernels/kernels.h"

// Float weights meet float activations: nothing is rounded on the way in.
namespace lathe::kernels::LATHE_ISA {

struct F32 {
  static constexpr Layout kLayout{.weights = 1, .bytes = 4};
  static Floats read(const std::byte* source) { return load<Floats>(source); }
};

struct F16 {
  static constexpr Layout kLayout{.weights = 1, .bytes = 2, .shorts_end = 2};
  static Floats read(const std::byte* source) { return load_halves(source); }
};

struct Bf16 {
  static constexpr Layout kLayout = F16::kLayout;
  static Floats read(const std::byte* source) {
    return cast_bits<Floats>(load_shorts(source) << 16);
  }
};

// The extra cache line keeps a tile's tokens from competing for the same cache sets.
struct FloatChunk {
  float values[kChunkColumns + kCacheLine / sizeof(float)];
};

inline void copy_floats(const float* values, size_t token, const PreparedInput& input) {
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    std::memcpy(chunk_at<FloatChunk>(input, column, token)->values, values + column,
                smaller(kChunkColumns, input.columns - column) * sizeof(float));
  }
}

constexpr InputKernel kFloatInput{chunk_bytes_per_token<FloatChunk>, copy_floats};

// sums[token] += input[token].values[index] * (a strip's width of weights).
template <size_t kTokens>
LATHE_INLINE void accumulate(Floats first, Floats second, const FloatChunk* input, size_t index,
                             Floats (&sums)[kTokens][kStripVectors]) {
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    const auto value = splat<Floats>(input[token].values[index]);
    sums[token][0] = fused(first, value, sums[token][0]);
    sums[token][1] = fused(second, value, sums[token][1]);
  }
}

template <class Type, size_t kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_float_chunk(const std::byte* weights, size_t columns,
                                                          const FloatChunk* input, float* out) {
  Floats sums[kTokens][kStripVectors] = {};
  constexpr size_t kVectorBytes = kLanes * Type::kLayout.bytes;
  for (size_t column = 0; column < columns; ++column, weights += kStripVectors * kVectorBytes) {
    prefetch_lines(weights + kPrefetchDistance, kStripVectors * kVectorBytes);
    accumulate(Type::read(weights), Type::read(weights + kVectorBytes), input, column, sums);
  }
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    LATHE_UNROLL
    for (size_t vector = 0; vector < kStripVectors; ++vector) {
      float* total = out + token * kTileRows + vector * kLanes;
      store(total, load<Floats>(total) + sums[token][vector]);
    }
  }
}

template <class Type>
void multiply_floats(const std::byte* strips, size_t strip_count, const PreparedInput& input,
                     size_t first_token, size_t tokens, float* out) {
  for_chunks(strip_count, input.columns, tokens, out, [&](size_t strip, size_t at, size_t columns) {
    const std::byte* weights =
        strips + (strip * input.columns + at) * kStripRows * Type::kLayout.bytes;
    for (size_t token = 0; token < tokens; token += kFloatTokens) {
      const auto* chunk = chunk_at<FloatChunk>(input, at, first_token + token);
      float* sums = out + token * kTileRows + strip * kStripRows;
      with_constant<kFloatTokens>(smaller(kFloatTokens, tokens - token), [&]<size_t kTokens>() {
        multiply_float_chunk<Type, kTokens>(weights, columns, chunk, sums);
      });
    }
  });
}

}  // namespace lathe::kernels::LATHE_ISA
