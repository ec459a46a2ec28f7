#pragma once

#include "kernels/kernels.h"

// Integer products within a group, then one float step per group. A few tokens read the packed
// weights directly; more share a chunk that is unpacked once. Both run `multiply_chunk`, so a
// token's sums are the same either way.
namespace lathe::kernels::LATHE_ISA {

// Groups that a loop's body covers. Sixty-four weights make most shifts in a K-quant constant,
// and the body still fits the decoded-instruction cache.
template <Form kForm>
constexpr size_t kGroupsPerRound = kForm.span == kChunkColumns ? 64 / kForm.group : 1;

// A chunk of a strip, as it is stored.
template <class Type>
struct PackedChunk {
  static constexpr Form kForm = Type::kForm;
  static constexpr size_t kBlockBytes = Type::kLayout.bytes * kStripRows;
  static constexpr bool kOneBlock = Type::kLayout.weights == kChunkColumns;

  Block block(size_t group, size_t vector) const {
    return {kOneBlock ? source.data : source.data + group * kBlockBytes, vector};
  }
  Words codes(size_t group, size_t step, size_t vector) const {
    return Type::codes(block(group, vector), group, step);
  }
  Floats scale(size_t group, size_t vector) const {
    return Type::scale(block(group, vector), group);
  }
  Floats offset(size_t group, size_t vector) const {
    return Type::offset(block(group, vector), group);
  }
  // A line or two at each step: a block's worth at once stalls on the core's miss buffers. GCC
  // deletes a call that only prefetches, so this must be inlined.
  LATHE_INLINE void prefetch(size_t group, size_t step) const {
    constexpr size_t kBytes = kBlockBytes * 4 / Type::kLayout.weights;
    prefetch_lines(source.ahead + (group * kForm.group / 4 + step) * kBytes, kBytes);
  }

  ChunkSource source;
};

// A chunk of a strip with a byte per weight and float scales. It stays in the first-level cache.
template <Form kItsForm>
struct UnpackedChunk {
  static constexpr Form kForm = kItsForm;
  static constexpr size_t kGroups = kChunkColumns / kForm.group;

  Words codes(size_t group, size_t step, size_t vector) const {
    return all_codes[group][step][vector];
  }
  Floats scale(size_t group, size_t vector) const { return scales[group][vector]; }
  Floats offset(size_t group, size_t vector) const { return offsets[group][vector]; }
  void prefetch(size_t /*group*/, size_t /*step*/) const {}

  Words all_codes[kGroups][kForm.group / 4][kStripVectors];
  Floats scales[kGroups][kStripVectors];
  Floats offsets[kGroups][kStripVectors];
};

template <Form kForm, class Body>
void for_groups(size_t columns, const Body& body) {
  constexpr size_t kGroups = kGroupsPerRound<kForm>;
  _Pragma("GCC unroll 1") for (size_t round = 0; round < columns / kForm.group / kGroups; ++round) {
    LATHE_UNROLL
    for (size_t i = 0; i < kGroups; ++i) body(round * kGroups + i);
  }
}

template <class Type>
[[gnu::flatten, gnu::noinline]] void unpack(PackedChunk<Type> packed, size_t columns,
                                            UnpackedChunk<Type::kForm>* __restrict out) {
  for_groups<Type::kForm>(columns, [&](size_t group) {
    LATHE_UNROLL
    for (size_t step = 0; step < Type::kForm.group / 4; ++step) {
      packed.prefetch(group, step);
      out->all_codes[group][step][0] = packed.codes(group, step, 0);
      out->all_codes[group][step][1] = packed.codes(group, step, 1);
    }
    LATHE_UNROLL
    for (size_t vector = 0; vector < kStripVectors; ++vector) {
      out->scales[group][vector] = packed.scale(group, vector);
      if constexpr (Type::kForm.has_offsets) {
        out->offsets[group][vector] = packed.offset(group, vector);
      }
    }
  });
}

template <size_t kTokens, class Weights, Form kForm>
void dot_group(const Weights& weights, size_t group, const QuantizedChunk<kForm>* input,
               Ints (&dots)[kTokens][kStripVectors]) {
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    dots[token][0] = dots[token][1] = splat<Ints>(kForm.zero != 0 ? input[token].starts[group] : 0);
  }
  LATHE_UNROLL
  for (size_t step = 0; step < kForm.group / 4; ++step) {
    weights.prefetch(group, step);
    const Words first = weights.codes(group, step, 0);
    const Words second = weights.codes(group, step, 1);
    LATHE_UNROLL
    for (size_t token = 0; token < kTokens; ++token) {
      const auto four = load<uint32_t>(input[token].codes + group * kForm.group + 4 * step);
      dots[token][0] = Dot<kForm.zero>::add(dots[token][0], first, splat<Words>(four));
      dots[token][1] = Dot<kForm.zero>::add(dots[token][1], second, splat<Words>(four));
    }
  }
}

// Adds one chunk's products to `out`, for one strip and `kTokens` tokens.
template <size_t kTokens, class Weights, Form kForm>
[[gnu::flatten, gnu::noinline]] void multiply_chunk(const Weights& weights, size_t columns,
                                                    const QuantizedChunk<kForm>* input,
                                                    float* out) {
  constexpr bool kOneScale = kForm.span == kChunkColumns;
  Floats sums[kTokens][kStripVectors] = {};
  for_groups<kForm>(kOneScale ? kChunkColumns : columns, [&](size_t group) {
    Ints dots[kTokens][kStripVectors];
    dot_group(weights, group, input, dots);
    LATHE_UNROLL
    for (size_t vector = 0; vector < kStripVectors; ++vector) {
      const Floats scale = weights.scale(group, vector);
      LATHE_UNROLL
      for (size_t token = 0; token < kTokens; ++token) {
        const float input_scale = kOneScale ? 1 : input[token].scales[group];
        const Floats dot = to_floats(Dot<kForm.zero>::finish(dots[token][vector]));
        Floats& sum = sums[token][vector];
        sum = fused(dot, kOneScale ? scale : scale * input_scale, sum);
        if constexpr (kForm.has_offsets) {
          const auto input_sum = splat<Floats>(input[token].sums[group] * input_scale);
          sum = fused(weights.offset(group, vector), input_sum, sum);
        }
      }
    }
  });
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    const auto input_scale = splat<Floats>(kOneScale ? input[token].scales[0] : 1.0F);
    LATHE_UNROLL
    for (size_t vector = 0; vector < kStripVectors; ++vector) {
      float* total = out + token * kTileRows + vector * kLanes;
      store(total, fused(sums[token][vector], input_scale, load<Floats>(total)));
    }
  }
}

template <Form kForm>
[[gnu::noinline]] void multiply_unpacked(const UnpackedChunk<kForm>& weights, size_t columns,
                                         const QuantizedChunk<kForm>* input, size_t tokens,
                                         float* out) {
  for (size_t token = 0; token < tokens; token += kQuantizedTokens) {
    with_constant<kQuantizedTokens>(
        smaller(kQuantizedTokens, tokens - token), [&]<size_t kTokens>() {
          multiply_chunk<kTokens>(weights, columns, input + token, out + token * kTileRows);
        });
  }
}

// Calls `body(strip, first_column, columns)` for every chunk of every strip, each strip's in order,
// after clearing their sums. A few tokens follow the weights through memory. Many tokens outweigh
// the weights, so each chunk of theirs meets all strips while it is in cache.
template <class Body>
LATHE_INLINE void for_chunks(size_t strips, size_t columns, size_t tokens, float* out,
                             const Body& body) {
  for (size_t token = 0; token < tokens; ++token) {
    std::memset(out + token * kTileRows, 0, strips * kStripRows * sizeof(float));
  }
  const size_t together = tokens > 32 ? strips : 1;
  for (size_t first = 0; first < strips; first += together) {
    for (size_t column = 0; column < columns; column += kChunkColumns) {
      for (size_t strip = first; strip < first + together; ++strip) {
        body(strip, column, smaller(kChunkColumns, columns - column));
      }
    }
  }
}

// `kMostDirect` tokens or fewer skip the unpacking; each count is a kernel of its own to compile.
template <class Type, size_t kMostDirect>
void multiply_quantized(const Strips& strips, const PreparedInput& input, size_t first_token,
                        size_t tokens, float* out) {
  alignas(kCacheLine) std::byte buffer[kChunkBytes<Type>];
  for_chunks(strips.count, input.columns, tokens, out,
             [&](size_t strip, size_t at, size_t columns) {
               const PackedChunk<Type> packed{
                   find_chunk<Type>(strips, input.columns, strip, at, columns, buffer)};
               const auto* chunk = chunk_at<QuantizedChunk<Type::kForm>>(input, at, first_token);
               float* sums = out + strip * kStripRows;
               if (tokens <= kMostDirect) {
                 with_constant<kMostDirect>(tokens, [&]<size_t kTokens>() {
                   multiply_chunk<kTokens>(packed, columns, chunk, sums);
                 });
               } else {
                 UnpackedChunk<Type::kForm> unpacked;
                 unpack(packed, columns, &unpacked);
                 multiply_unpacked(unpacked, columns, chunk, tokens, sums);
               }
             });
}

}  // namespace lathe::kernels::LATHE_ISA
