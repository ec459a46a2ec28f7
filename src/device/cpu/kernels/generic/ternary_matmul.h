#pragma once

#include "device/cpu/kernels/kernels.h"

// A whole chunk is summed in integers, so every register can accumulate, and the two-bit codes are
// cheap enough to unpack for each tile of tokens. With one scale per matrix and one per token, the
// chunks' sums are whole numbers that floats hold exactly: BitNet's own arithmetic.
namespace lathe::kernels::LATHE_ISA {

template <TernaryScales kScales>
struct Ternary {
  static constexpr bool kHasScales = kScales == TernaryScales::kPerBlock;
  static constexpr size_t kGroupBytes = kTernaryBlock / 4;
  static constexpr Layout kLayout =
      kHasScales ? Layout{kChunkColumns, 66, 64, 66} : Layout{kTernaryBlock, kGroupBytes};

  static size_t strip_bytes(size_t columns) {
    return columns / kLayout.weights * kLayout.bytes * kStripRows;
  }
};

// Codes go up to 3, so a chunk's products less the zero of 1 still fit two 16-bit sums.
using TernaryDot = Dot<1>;

struct TernaryChunk {
  int8_t codes[kChunkColumns];
  float scale;
  int32_t start;
};

template <TernaryInputs kInputs>
void quantize_for_ternary(const float* values, size_t token, const PreparedInput& input) {
  constexpr bool kPerToken = kInputs == TernaryInputs::kPerToken;
  // BitNet's floor on the largest magnitude. In this order of arguments, a NaN passes.
  const float row_peak = kPerToken ? larger(1e-5F, largest_magnitude(values, input.columns)) : 0;
  for (size_t column = 0; column < input.columns; column += kChunkColumns) {
    const size_t count = smaller(kChunkColumns, input.columns - column);
    const float peak = kPerToken ? row_peak : largest_magnitude(values + column, count);
    TernaryChunk& chunk = *chunk_at<TernaryChunk>(input, column, token);
    const CodeSums sums = round_to_codes(values + column, count, peak, chunk.codes);
    chunk.scale = peak / 127;
    chunk.start = TernaryDot::start(sums.low, sums.high);
  }
}

template <TernaryInputs kInputs>
constexpr InputKernel kTernaryInput{chunk_bytes_per_token<TernaryChunk>,
                                    quantize_for_ternary<kInputs>};

// A few tokens would wait on their own additions, so each gets several chains of them. Pairs are
// added apart from their products, with no such wait.
template <size_t kTokens>
constexpr size_t kTernaryChains = kSumsInPairs                    ? 1
                                  : kTokens * 4 <= kTernaryTokens ? 4
                                  : kTokens * 2 <= kTernaryTokens ? 2
                                                                  : 1;

// One word of each vector: four planes of four columns, sixteen columns apart. `codes` are the
// first token's.
template <size_t kTokens, size_t kChains>
void dot_ternary_word(const std::byte* words, const std::byte* codes,
                      Ints (&dots)[kTokens][kChains][kStripVectors]) {
  // Or GCC keeps an address for each token, and runs out of registers.
  if constexpr (kTokens > 4) asm("" : "+r"(codes));
  LATHE_UNROLL
  for (uint32_t plane = 0; plane < 4; ++plane) {
    const Words first = (load<Words>(words) >> 2 * plane) & 0x03030303;
    const Words second = (load<Words>(words + sizeof(Words)) >> 2 * plane) & 0x03030303;
    LATHE_UNROLL
    for (size_t token = 0; token < kTokens; ++token) {
      const auto four =
          splat<Words>(load<uint32_t>(codes + token * sizeof(TernaryChunk) + 16 * plane));
      Ints(&chain)[kStripVectors] = dots[token][plane % kChains];
      chain[0] = TernaryDot::add(chain[0], first, four);
      chain[1] = TernaryDot::add(chain[1], second, four);
    }
  }
}

// Adds one chunk's products to `out`, times the strip's `scales` and, if asked, the input's own.
template <size_t kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_ternary_chunk(const std::byte* weights,
                                                            size_t columns, const Floats* scales,
                                                            const TernaryChunk* input,
                                                            bool scales_input, float* out) {
  constexpr size_t kChains = kTernaryChains<kTokens>;
  Ints dots[kTokens][kChains][kStripVectors];
  LATHE_UNROLL
  for (size_t i = 0; i < kTokens * kChains; ++i) {
    Ints(&chain)[kStripVectors] = dots[i / kChains][i % kChains];
    chain[0] = chain[1] = splat<Ints>(i % kChains == 0 ? input[i / kChains].start : 0);
  }
  constexpr size_t kWordBytes = kStripVectors * sizeof(Words);
  constexpr size_t kInputBytes = kTokens * sizeof(TernaryChunk);
  constexpr size_t kInputShare = kInputBytes / (kChunkColumns / 16);
  const auto* codes = reinterpret_cast<const std::byte*>(input);
  size_t word = 0;
  do {
    prefetch_weights<kTokens>(weights + kPrefetchDistance + word * kWordBytes, kWordBytes);
    // A prompt's inputs outgrow the first-level cache, so the next tile of tokens is fetched too.
    if constexpr (kTokens > 4) {
      prefetch_lines(codes + kInputBytes + word * kInputShare, kInputShare);
    }
    dot_ternary_word<kTokens>(weights + word * kWordBytes,
                              codes + word / 4 * kTernaryBlock + word % 4 * 4, dots);
  } while (++word < columns / 16);
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    const float input_scale = scales_input ? input[token].scale : 1;
    LATHE_UNROLL
    for (size_t vector = 0; vector < kStripVectors; ++vector) {
      Ints dot{};
      LATHE_UNROLL
      for (const auto& chain : dots[token]) dot += TernaryDot::finish(chain[vector]);
      float* total = out + token * kTileRows + vector * kLanes;
      store(total, fused(to_floats(dot), scales[vector] * input_scale, load<Floats>(total)));
    }
  }
}

template <TernaryScales kScales, TernaryInputs kInputs>
void multiply_ternary(const Strips& strips, const PreparedInput& input, size_t first_token,
                      size_t tokens, float* out) {
  using Type = Ternary<kScales>;
  constexpr bool kPerToken = kInputs == TernaryInputs::kPerToken;
  for_chunks(
      strips.count, input.columns, tokens, out, [&](size_t strip, size_t at, size_t columns) {
        const std::byte* weights =
            strips.data + strip * Type::strip_bytes(input.columns) + Type::strip_bytes(at);
        Floats scales[kStripVectors] = {splat<Floats>(1.0F), splat<Floats>(1.0F)};
        for (size_t vector = 0; Type::kHasScales && vector < kStripVectors; ++vector) {
          scales[vector] = Block{weights, vector}.half(Type::kLayout.shorts_begin);
        }
        for (size_t token = 0; token < tokens; token += kTernaryTokens) {
          const auto* chunk = chunk_at<TernaryChunk>(input, at, first_token + token);
          float* sums = out + token * kTileRows + strip * kStripRows;
          with_constant<kTernaryTokens>(
              smaller(kTernaryTokens, tokens - token), [&]<size_t kTokens>() {
                multiply_ternary_chunk<kTokens>(weights, columns, scales, chunk, !kPerToken, sums);
              });
        }
      });
  for (size_t token = 0; kPerToken && token < tokens; ++token) {
    float* sums = out + token * kTileRows;
    scale(sums, chunk_at<TernaryChunk>(input, 0, first_token + token)->scale,
          strips.count * kStripRows, sums);
  }
}

template <TernaryScales kScales, TernaryInputs kInputs>
constexpr MatrixKernel kTernary{&kTernaryInput<kInputs>, pack<Ternary<kScales>>,
                                multiply_ternary<kScales, kInputs>};

template <TernaryScales kScales>
MatrixKernel ternary_with(TernaryInputs inputs) {
  return inputs == TernaryInputs::kPerToken ? kTernary<kScales, TernaryInputs::kPerToken>
                                            : kTernary<kScales, TernaryInputs::kPerBlock>;
}

inline MatrixKernel ternary(TernaryScales scales, TernaryInputs inputs) {
  return scales == TernaryScales::kPerMatrix ? ternary_with<TernaryScales::kPerMatrix>(inputs)
                                             : ternary_with<TernaryScales::kPerBlock>(inputs);
}

}  // namespace lathe::kernels::LATHE_ISA
