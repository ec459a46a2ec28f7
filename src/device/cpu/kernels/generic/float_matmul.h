#pragma once

#include "device/cpu/kernels/kernels.h"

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
template <size_t kTokens, class Input>
LATHE_INLINE void accumulate(Floats first, Floats second, const Input* input, size_t index,
                             Floats (&sums)[kTokens][kStripVectors]) {
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    const auto value = splat<Floats>(input[token].values[index]);
    sums[token][0] = fused(first, value, sums[token][0]);
    sums[token][1] = fused(second, value, sums[token][1]);
  }
}

template <class Type, size_t kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_float_chunk(ChunkSource source, size_t columns,
                                                          const FloatChunk* input, float* out) {
  Floats sums[kTokens][kStripVectors] = {};
  constexpr size_t kVectorBytes = kLanes * Type::kLayout.bytes;
  constexpr size_t kColumnBytes = kStripVectors * kVectorBytes;
  for (size_t column = 0; column < columns; ++column) {
    const std::byte* weights = source.data + column * kColumnBytes;
    prefetch_weights<kTokens>(source.ahead + column * kColumnBytes, kColumnBytes);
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
void multiply_floats(const Strips& strips, const PreparedInput& input, size_t first_token,
                     size_t tokens, float* out) {
  alignas(kCacheLine) std::byte buffer[kChunkBytes<Type>];
  for_chunks(
      strips.count, input.columns, tokens, out, [&](size_t strip, size_t at, size_t columns) {
        const ChunkSource weights =
            find_chunk<Type>(strips, input.columns, strip, at, columns, tokens, buffer);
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
