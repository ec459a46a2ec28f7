#pragma once

#include "device/cpu/kernels/kernels.h"

// Integer products within a group, then one float step per group. A few tokens read the packed
// weights directly; more share a chunk that the first few unpack as they go. All run
// `multiply_chunk`, so a token's sums are the same either way.
namespace lathe::kernels::LATHE_ISA {

// Groups that a loop's body covers. Sixty-four weights make most shifts in a K-quant constant. A
// whole chunk is faster from the cache, but slower from memory.
template <Form kForm>
constexpr size_t kGroupsPerRound = (kForm.span == kChunkColumns ? 64 : kForm.span) / kForm.group;

// A chunk of a strip, as it is stored.
template <class Type>
struct PackedChunk {
  static constexpr size_t kBlockBytes = Type::kLayout.bytes * kStripRows;
  static constexpr size_t kGroups = Type::kLayout.weights / Type::kForm.group;  // in a block
  static constexpr bool kOneBlock = Type::kLayout.weights == kChunkColumns;

  LATHE_INLINE Block block(size_t group, size_t vector) const {
    return {kOneBlock ? data : data + group / kGroups * kBlockBytes, vector};
  }
  LATHE_INLINE static size_t own(size_t group) { return kOneBlock ? group : group % kGroups; }

  LATHE_INLINE Words codes(size_t group, size_t step, size_t vector) const {
    return Type::codes(block(group, vector), own(group), step);
  }
  LATHE_INLINE Floats scale(size_t group, size_t vector) const {
    return Type::scale(block(group, vector), own(group));
  }
  LATHE_INLINE Floats offset(size_t group, size_t vector) const {
    return Type::offset(block(group, vector), own(group));
  }

  const std::byte* __restrict data;
};

// A chunk of a strip with a byte per weight and float scales. It stays in the first-level cache.
template <Form kForm>
struct Panel {
  static constexpr size_t kGroups = kChunkColumns / kForm.group;

  LATHE_INLINE Words codes(size_t group, size_t step, size_t vector) const {
    return all_codes[group][step][vector];
  }
  LATHE_INLINE Floats scale(size_t group, size_t vector) const { return scales[group][vector]; }
  LATHE_INLINE Floats offset(size_t group, size_t vector) const { return offsets[group][vector]; }

  Words all_codes[kGroups][kForm.group / 4][kStripVectors];
  Floats scales[kGroups][kStripVectors];
  Floats offsets[kGroups][kStripVectors];
};

// Reads a packed chunk, and leaves it in a panel.
template <class Type>
struct UnpackingChunk {
  LATHE_INLINE Words codes(size_t group, size_t step, size_t vector) const {
    return panel->all_codes[group][step][vector] = packed.codes(group, step, vector);
  }
  LATHE_INLINE Floats scale(size_t group, size_t vector) const {
    return panel->scales[group][vector] = packed.scale(group, vector);
  }
  LATHE_INLINE Floats offset(size_t group, size_t vector) const {
    return panel->offsets[group][vector] = packed.offset(group, vector);
  }

  PackedChunk<Type> packed;
  // Without the promise, each store would keep steps from sharing the work of decoding.
  Panel<plain_form(Type::kForm)>* __restrict panel;
};

constexpr size_t lines_for(size_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine; }

// Prefetches `bytes` of a later chunk, in that many rounds of `kLines` each: all at once would
// stall on the core's miss buffers. GCC deletes a call that only prefetches, so this must be
// inlined.
template <size_t kLines>
struct Lookahead {
  LATHE_INLINE Lookahead(const std::byte* first, size_t bytes, size_t rounds)
      : next(first), stride((bytes + rounds * kLines - 1) / (rounds * kLines)) {}

  // The share of one of a round's `steps`.
  template <size_t kTokens>
  LATHE_INLINE void fetch(size_t step, size_t steps) {
    if (step % 4 == 0) asm volatile("");  // or GCC moves all prefetches to the start
    LATHE_UNROLL
    for (size_t line = step * kLines / steps; line < (step + 1) * kLines / steps; ++line) {
      prefetch_weights<kTokens>(next, kCacheLine);
      next += stride;
    }
  }

  const std::byte* next;
  size_t stride;
};

template <Form kForm, class Body>
LATHE_INLINE void for_groups(size_t columns, const Body& body) {
  constexpr size_t kGroups = kGroupsPerRound<kForm>;
  const size_t rounds = columns / kForm.group / kGroups;
  _Pragma("GCC unroll 1") for (size_t round = 0; round < rounds; ++round) {
    LATHE_UNROLL
    for (size_t i = 0; i < kGroups; ++i) body(round * kGroups + i);
  }
}

template <size_t kTokens, class Weights, size_t kLines, Form kForm>
LATHE_INLINE void dot_part(const Weights& weights, Lookahead<kLines>& ahead, size_t group,
                           size_t part, const QuantizedChunk<kForm>* input,
                           Ints (&dots)[kTokens][kStripVectors]) {
  constexpr size_t kSteps = kForm.group / 4 / kForm.parts;
  LATHE_UNROLL
  for (size_t token = 0; token < kTokens; ++token) {
    dots[token][0] = dots[token][1] =
        splat<Ints>(kForm.zero != 0 ? input[token].starts[group * kForm.parts + part] : 0);
  }
  LATHE_UNROLL
  for (size_t i = 0; i < kSteps; ++i) {
    const size_t step = part * kSteps + i;
    ahead.template fetch<kTokens>(step, kForm.group / 4);
    const Words first = weights.codes(group, step, 0);
    const Words second = weights.codes(group, step, 1);
    LATHE_UNROLL
    for (size_t token = 0; token < kTokens; ++token) {
      const int8_t* codes = input[token].codes + group * kForm.group + 4 * step;
      const auto four = splat<Words>(load<uint32_t>(codes));
      Words signs{};
      if constexpr (splits_signs(kForm))
        signs = splat<Words>(load<uint32_t>(codes + kChunkColumns));
      dots[token][0] = Dot<kForm.zero>::add(dots[token][0], first ^ signs, four);
      dots[token][1] = Dot<kForm.zero>::add(dots[token][1], second ^ signs, four);
    }
  }
}

// The exact sums of a group, however many parts this instruction set needs for them.
template <size_t kTokens, class Weights, size_t kLines, Form kForm>
LATHE_INLINE void dot_group(const Weights& weights, Lookahead<kLines>& ahead, size_t group,
                            const QuantizedChunk<kForm>* input,
                            Ints (&totals)[kTokens][kStripVectors]) {
  LATHE_UNROLL
  for (size_t part = 0; part < kForm.parts; ++part) {
    Ints dots[kTokens][kStripVectors];
    dot_part(weights, ahead, group, part, input, dots);
    LATHE_UNROLL
    for (size_t i = 0; i < kTokens * kStripVectors; ++i) {
      const Ints dot = Dot<kForm.zero>::finish(dots[i / kStripVectors][i % kStripVectors]);
      Ints& total = totals[i / kStripVectors][i % kStripVectors];
      total = part == 0 ? dot : total + dot;
    }
  }
}

// Adds one chunk's products to `out`, for one strip and `kTokens` tokens.
template <size_t kTokens, class Weights, size_t kLines, Form kForm>
[[gnu::flatten, gnu::noinline]] void multiply_chunk(const Weights& __restrict weights,
                                                    Lookahead<kLines> ahead, size_t columns,
                                                    const QuantizedChunk<kForm>* input,
                                                    float* out) {
  constexpr bool kOneScale = kForm.span == kChunkColumns;
  Floats sums[kTokens][kStripVectors] = {};
  for_groups<kForm>(
      kOneScale ? kChunkColumns : columns, [&](size_t group) __attribute__((always_inline)) {
        Ints dots[kTokens][kStripVectors];
        dot_group(weights, ahead, group, input, dots);
        LATHE_UNROLL
        for (size_t vector = 0; vector < kStripVectors; ++vector) {
          const Floats scale = weights.scale(group, vector);
          Floats offset{};
          if constexpr (kForm.has_offsets) offset = weights.offset(group, vector);
          LATHE_UNROLL
          for (size_t token = 0; token < kTokens; ++token) {
            const float input_scale =
                kOneScale ? 1 : input[token].scales[group / (kForm.span / kForm.group)];
            const Floats dot = to_floats(dots[token][vector]);
            Floats& sum = sums[token][vector];
            sum = fused(dot, kOneScale ? scale : scale * input_scale, sum);
            if constexpr (kForm.has_offsets) {
              const auto input_sum = splat<Floats>(input[token].sums[group] * input_scale);
              sum = fused(offset, input_sum, sum);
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

// Each tile of tokens prefetches its share, so that memory is read all the while. For eight tokens
// of Q8_0 that is 1.4 times as fast on Zen 5 as prefetching while unpacking alone, and twice on
// Zen 4.
template <Form kForm>
[[gnu::noinline]] void multiply_panel(const Panel<kForm>& panel, const std::byte* ahead,
                                      size_t bytes_per_token, size_t columns,
                                      const QuantizedChunk<kForm>* input, size_t tokens,
                                      float* out) {
  for (size_t token = 0; token < tokens; token += kQuantizedTokens) {
    const size_t count = smaller(kQuantizedTokens, tokens - token);
    const Lookahead<kForm.group * kLanes / 64> share(
        ahead + token * bytes_per_token, count * bytes_per_token, Panel<kForm>::kGroups);
    with_constant<kQuantizedTokens>(count, [&]<size_t kTokens>() {
      multiply_chunk<kTokens>(panel, share, columns, input + token, out + token * kTileRows);
    });
  }
}

// Up to `kDirectTokens` need no panel; each count is a kernel of its own to compile.
template <class Type, Form kForm>
LATHE_INLINE void multiply_source(ChunkSource source, size_t columns,
                                  const QuantizedChunk<kForm>* input, size_t tokens, float* out) {
  constexpr size_t kGroups = Panel<kForm>::kGroups;
  using Ahead = Lookahead<lines_for(kChunkBytes<Type> / kGroups)>;
  const PackedChunk<Type> packed{source.data};
  if (tokens <= kDirectTokens) {
    return with_constant<kDirectTokens>(tokens, [&]<size_t kTokens>() {
      multiply_chunk<kTokens>(packed, Ahead(source.ahead, source.ahead_bytes, kGroups), columns,
                              input, out);
    });
  }
  Panel<kForm> panel;
  const size_t bytes_per_token = (source.ahead_bytes + tokens - 1) / tokens;
  const size_t share = kUnpackingTokens * bytes_per_token;
  multiply_chunk<kUnpackingTokens>(UnpackingChunk<Type>{packed, &panel},
                                   Ahead(source.ahead, share, kGroups), columns, input, out);
  multiply_panel(panel, source.ahead + share, bytes_per_token, columns, input + kUnpackingTokens,
                 tokens - kUnpackingTokens, out + kUnpackingTokens * kTileRows);
}

// Calls `body(strip, first_column, columns)` for every chunk of every strip, each strip's in order,
// after clearing their sums.
template <class Body>
LATHE_INLINE void for_chunks(size_t strips, size_t columns, size_t tokens, float* out,
                             const Body& body) {
  for (size_t token = 0; token < tokens; ++token) {
    std::memset(out + token * kTileRows, 0, strips * kStripRows * sizeof(float));
  }
  const size_t together = goes_across_strips(tokens) ? strips : 1;
  for (size_t first = 0; first < strips; first += together) {
    for (size_t column = 0; column < columns; column += kChunkColumns) {
      for (size_t strip = first; strip < first + together; ++strip) {
        body(strip, column, smaller(kChunkColumns, columns - column));
      }
    }
  }
}

template <class Type>
void multiply_quantized(const Strips& strips, const PreparedInput& input, size_t first_token,
                        size_t tokens, float* out) {
  alignas(kCacheLine) std::byte buffer[kChunkBytes<Type>];
  for_chunks(
      strips.count, input.columns, tokens, out, [&](size_t strip, size_t at, size_t columns) {
        multiply_source<Type>(
            find_chunk<Type>(strips, input.columns, strip, at, columns, tokens, buffer), columns,
            chunk_at<QuantizedChunk<plain_form(Type::kForm)>>(input, at, first_token), tokens,
            out + strip * kStripRows);
      });
}

}  // namespace lathe::kernels::LATHE_ISA
