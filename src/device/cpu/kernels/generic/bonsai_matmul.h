#pragma once

#include "device/cpu/kernels/kernels.h"

// The types of PrismML's Bonsai models, in which weight = scale * (code - 1). Their blocks are so
// long that the float step is rare, so every register can accumulate integers.
//
// Each field of a block holds several planes of four codes. `take` gives them in turn, and `place`
// says which four inputs of the block they meet.
namespace lathe::kernels::LATHE_ISA {

template <size_t kWeights, uint32_t kBits>
struct BitCodes {
  static constexpr Layout kLayout{kWeights, 2 + kWeights* kBits / 8, 0, 2};
  static constexpr size_t kScale = 0;
  static constexpr size_t kFields = kWeights * kBits / 32;
  static constexpr size_t kPlanes = 8 / kBits;
  // A byte's codes are neighbours, so a plane's are this far apart. The inputs are put in its
  // order.
  static constexpr size_t kStride = kPlanes;

  static constexpr size_t place(size_t field, size_t plane) { return field * kPlanes + plane; }
  static Words read(Block block, size_t field) { return block.word(2 + 4 * field); }
  static Words take(Words& word, size_t /*field*/, uint32_t plane) {
    if constexpr (kBits == 2) return (word >> 2 * plane) & 0x03030303;
    return (plane == 0 ? word << 1 : word >> (plane - 1)) & 0x02020202;
  }
};

// PTQ1_0. A byte is a fraction of 256, and tripling it drops its first digit in base three. Bytes
// are kept less 128, which tripling preserves, because AVX2 compares only signed ones.
struct TritCodes {
  using Signed = int8_t __attribute__((vector_size(sizeof(Words))));

  static constexpr Layout kLayout{128, 28, 24, 28};
  static constexpr size_t kScale = 26;
  static constexpr size_t kFields = 7;
  static constexpr size_t kPlanes = 5;  // but two in the last field
  static constexpr size_t kStride = 1;

  static constexpr size_t place(size_t field, size_t plane) {
    return field < 4 ? field + 4 * plane : field < 6 ? 16 + field + 2 * plane : 30 + plane;
  }
  // The last two bytes stand beside their own triples, so a plane has two digits of each.
  static Words read(Block block, size_t field) {
    if (field < 6) return block.word(4 * field) ^ 0x80808080;
    const Words pair = block.shorts(24);
    return (pair | tripled(pair) << 16) ^ 0x80808080;
  }
  static Words take(Words& word, size_t field, uint32_t /*plane*/) {
    const auto fractions = cast_bits<Signed>(word);
    word = field < 6 ? tripled(word) : tripled(tripled(word));
    // AVX-512 compares into masks, which choose between values more cheaply than they become one.
    if constexpr (kLanes == 16) {
      const Signed lower = fractions > 85 - 128 ? Signed{} + 1 : Signed{};
      return cast_bits<Words>(fractions > 170 - 128 ? Signed{} + 2 : lower);
    }
    return cast_bits<Words>(-(fractions > 85 - 128) - (fractions > 170 - 128));
  }
  static Words tripled(Words word) {
    const auto bytes = cast_bits<Bytes>(word);
    return cast_bits<Words>(bytes + bytes + bytes);
  }
};

// Unlike an unrolled loop, this has constant indices early enough for GCC to keep an array that
// they pick from in registers.
template <size_t kCount, class Body>
LATHE_INLINE void for_each_constant(const Body& body) {
  if constexpr (kCount > 1) for_each_constant<kCount - 1>(body);
  body.template operator()<kCount - 1>();
}

// Calls `body(step, place, first, second)` with each plane of a block's two vectors, and prefetches
// as many bytes from `ahead` on.
template <class Type, size_t kTokens, class Body>
LATHE_INLINE void for_planes(const std::byte* block, const std::byte* ahead, const Body& body) {
  constexpr size_t kFieldBytes = kStripVectors * sizeof(Words);
  if constexpr (Type::kFields * 4 < Type::kLayout.bytes) {
    prefetch_weights<kTokens>(ahead + Type::kFields * kFieldBytes, kFieldBytes / 2);
  }
  Words first{};
  Words second{};
  for_each_constant<Type::kLayout.weights / 4>([&]<size_t kStep>() __attribute__((always_inline)) {
    constexpr size_t kField = kStep / Type::kPlanes;
    constexpr uint32_t kPlane = kStep % Type::kPlanes;
    if constexpr (kPlane == 0) {
      prefetch_weights<kTokens>(ahead + kField * kFieldBytes, kFieldBytes);
      first = Type::read({block, 0}, kField);
      second = Type::read({block, 1}, kField);
    }
    body(kStep, Type::place(kField, kPlane), Type::take(first, kField, kPlane),
         Type::take(second, kField, kPlane));
  });
}

// Less 1, the products of 128 codes fit two 16-bit sums, whichever inputs each of those starts
// from.
using BonsaiDot = Dot<1>;
constexpr size_t kMostBonsaiBlocks = kChunkColumns / 64;

struct BonsaiChunk {
  int8_t codes[kChunkColumns];
  float scales[kMostBonsaiBlocks];
  int32_t starts[kMostBonsaiBlocks];
};

// Puts 32 codes in the order of planes.
template <size_t kStride, size_t... kByte>
LATHE_INLINE void order_by_plane(int8_t* codes, std::index_sequence<kByte...> /*bytes*/) {
  using Sixteen = int8_t __attribute__((vector_size(16)));
  constexpr auto kSource = [](size_t i) {
    return i / (4 * kStride) * 4 * kStride + i / 4 % kStride + i % 4 * kStride;
  };
  const auto low = load<Sixteen>(codes);
  const auto high = load<Sixteen>(codes + 16);
  store(codes, __builtin_shufflevector(low, high, kSource(kByte)...));
  store(codes + 16, __builtin_shufflevector(low, high, kSource(kByte + 16)...));
}

template <class Type>
void quantize_for_bonsai(const float* values, size_t token, const PreparedInput& input) {
  constexpr size_t kWeights = Type::kLayout.weights;
  for (size_t column = 0; column < input.columns; column += kWeights) {
    BonsaiChunk& chunk = *chunk_at<BonsaiChunk>(input, column, token);
    const size_t block = column % kChunkColumns / kWeights;
    int8_t* codes = chunk.codes + block * kWeights;
    const float peak = largest_magnitude(values + column, kWeights);
    const CodeSums sums = round_to_codes(values + column, kWeights, peak, codes);
    chunk.scales[block] = peak / 127;
    chunk.starts[block] = BonsaiDot::start(sums.low, sums.high);
    for (size_t at = 0; Type::kStride > 1 && at < kWeights; at += 32) {
      order_by_plane<Type::kStride>(codes + at, std::make_index_sequence<16>());
    }
  }
}

// One block's sums, for a strip and `kTokens` tokens.
template <size_t kTokens, size_t kChains>
struct BonsaiSums {
  LATHE_INLINE BonsaiSums(const BonsaiChunk* chunks, size_t index) : input(chunks), block(index) {
    LATHE_UNROLL
    for (size_t i = 0; i < kTokens * kChains; ++i) {
      Ints(&chain)[kStripVectors] = dots[i / kChains][i % kChains];
      chain[0] = chain[1] = splat<Ints>(i % kChains == 0 ? input[i / kChains].starts[block] : 0);
    }
  }

  LATHE_INLINE void add(size_t chain, size_t column, Words first, Words second) {
    LATHE_UNROLL
    for (size_t token = 0; token < kTokens; ++token) {
      const auto four = splat<Words>(load<uint32_t>(input[token].codes + column));
      dots[token][chain][0] = BonsaiDot::add(dots[token][chain][0], first, four);
      dots[token][chain][1] = BonsaiDot::add(dots[token][chain][1], second, four);
    }
  }

  LATHE_INLINE void add_to(float* out, const Floats (&scales)[kStripVectors]) const {
    LATHE_UNROLL
    for (size_t i = 0; i < kTokens * kStripVectors; ++i) {
      const size_t token = i / kStripVectors;
      const size_t vector = i % kStripVectors;
      Ints dot{};
      LATHE_UNROLL
      for (const auto& chain : dots[token]) dot += BonsaiDot::finish(chain[vector]);
      float* total = out + token * kTileRows + vector * kLanes;
      store(total, fused(to_floats(dot), scales[vector] * input[token].scales[block],
                         load<Floats>(total)));
    }
  }

  const BonsaiChunk* input;
  size_t block;
  Ints dots[kTokens][kChains][kStripVectors];
};

template <class Type, size_t kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_bonsai_directly(ChunkSource source, size_t blocks,
                                                              const BonsaiChunk* input,
                                                              float* out) {
  // A dot-product instruction takes several cycles, which one or two tokens would wait for.
  constexpr size_t kChains = !kSumsInPairs && kTokens <= 2 ? 2 : 1;
  _Pragma("GCC unroll 1") for (size_t block = 0; block < blocks; ++block) {
    const size_t offset = block * Type::kLayout.bytes * kStripRows;
    const std::byte* data = source.data + offset;
    BonsaiSums<kTokens, kChains> sums(input, block);
    for_planes<Type, kTokens>(
        data, source.ahead + offset,
        [&](size_t step, size_t place, Words first, Words second) __attribute__((always_inline)) {
          sums.add(step % kChains, block * Type::kLayout.weights + 4 * place, first, second);
        });
    sums.add_to(out, {Block{data, 0}.half(Type::kScale), Block{data, 1}.half(Type::kScale)});
  }
}

// A chunk of a strip with a byte for each weight, which all four types multiply alike.
struct BonsaiPanel {
  Words codes[kChunkColumns / 4][kStripVectors];
  Floats scales[kMostBonsaiBlocks][kStripVectors];
  size_t blocks;
  size_t steps;  // in each block
};

template <class Type>
[[gnu::flatten, gnu::noinline]] void unpack_bonsai(ChunkSource source, size_t blocks,
                                                   BonsaiPanel& panel) {
  constexpr size_t kSteps = Type::kLayout.weights / 4;
  panel.blocks = blocks;
  panel.steps = kSteps;
  _Pragma("GCC unroll 1") for (size_t block = 0; block < blocks; ++block) {
    const size_t offset = block * Type::kLayout.bytes * kStripRows;
    for_planes<Type, kDirectTokens + 1>(
        source.data + offset, source.ahead + offset,
        [&](size_t /*step*/, size_t place, Words first, Words second)
            __attribute__((always_inline)) {
              panel.codes[block * kSteps + place][0] = first;
              panel.codes[block * kSteps + place][1] = second;
            });
    for (size_t vector = 0; vector < kStripVectors; ++vector) {
      panel.scales[block][vector] = Block{source.data + offset, vector}.half(Type::kScale);
    }
  }
}

template <size_t kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_bonsai_tile(const BonsaiPanel& panel,
                                                          const BonsaiChunk* input, float* out) {
  _Pragma("GCC unroll 1") for (size_t block = 0; block < panel.blocks; ++block) {
    BonsaiSums<kTokens, 1> sums(input, block);
    size_t step = block * panel.steps;
    const size_t end = step + panel.steps;
    do {
      sums.add(0, 4 * step, panel.codes[step][0], panel.codes[step][1]);
      sums.add(0, 4 * step + 4, panel.codes[step + 1][0], panel.codes[step + 1][1]);
    } while ((step += 2) < end);
    sums.add_to(out, panel.scales[block]);
  }
}

[[gnu::noinline]] inline void multiply_bonsai_panel(const BonsaiPanel& panel,
                                                    const BonsaiChunk* input, size_t tokens,
                                                    float* out) {
  for (size_t token = 0; token < tokens; token += kFloatTokens) {
    with_constant<kFloatTokens>(smaller(kFloatTokens, tokens - token), [&]<size_t kTokens>() {
      multiply_bonsai_tile<kTokens>(panel, input + token, out + token * kTileRows);
    });
  }
}

template <class Type>
void multiply_bonsai(const Strips& strips, const PreparedInput& input, size_t first_token,
                     size_t tokens, float* out) {
  alignas(kCacheLine) std::byte buffer[kChunkBytes<Type>];
  BonsaiPanel panel;
  for_chunks(strips.count, input.columns, tokens, out,
             [&](size_t strip, size_t at, size_t columns) {
               const ChunkSource source =
                   find_chunk<Type>(strips, input.columns, strip, at, columns, tokens, buffer);
               const size_t blocks = columns / Type::kLayout.weights;
               const auto* chunk = chunk_at<BonsaiChunk>(input, at, first_token);
               float* sums = out + strip * kStripRows;
               if (tokens <= kDirectTokens) {
                 return with_constant<kDirectTokens>(tokens, [&]<size_t kTokens>() {
                   multiply_bonsai_directly<Type, kTokens>(source, blocks, chunk, sums);
                 });
               }
               unpack_bonsai<Type>(source, blocks, panel);
               multiply_bonsai_panel(panel, chunk, tokens, sums);
             });
}

template <class Type>
constexpr InputKernel kBonsaiInput{chunk_bytes_per_token<BonsaiChunk>, quantize_for_bonsai<Type>};

template <class Type>
constexpr MatrixKernel kBonsai{&kBonsaiInput<Type>, pack<Type>, multiply_bonsai<Type>};

}  // namespace lathe::kernels::LATHE_ISA
