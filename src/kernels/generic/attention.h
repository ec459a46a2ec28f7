#pragma once

#include "kernels/kernels.h"

// Keys are stored with positions as lanes and values with channels as lanes, so both products are
// the float matmul's inner loop. A position that a query does not see adds an exact zero, which
// makes its result independent of the other queries in the tile.
namespace lathe::kernels::LATHE_ISA {

static_assert(kSegmentPositions <= kChunkColumns);
static_assert(kMaxHeadSize <= kChunkColumns);
static_assert(kFloatTokens <= kMaxQueries);
static_assert(kCacheStrip % kStripRows == 0);

constexpr size_t kHalfBytes = 2;

LATHE_INLINE std::byte* key_address(const CachedHead& head, size_t position, size_t channel) {
  const size_t slot = position % kPagePositions;
  const size_t index =
      (slot / kCacheStrip * head.size + channel) * kCacheStrip + slot % kCacheStrip;
  return head.pages[position / kPagePositions] + head.keys_offset + index * kHalfBytes;
}

LATHE_INLINE std::byte* value_address(const CachedHead& head, size_t position, size_t channel) {
  const size_t slot = position % kPagePositions;
  const size_t index =
      (channel / kCacheStrip * kPagePositions + slot) * kCacheStrip + channel % kCacheStrip;
  return head.pages[position / kPagePositions] + head.values_offset + index * kHalfBytes;
}

// An infinite value would turn another query's zero weight into NaN.
LATHE_INLINE Floats within_half_range(Floats values) {
  return smaller(splat<Floats>(65504.0F), larger(splat<Floats>(-65504.0F), values));
}

[[gnu::flatten]] inline void cache(const float* key, const float* value, size_t position,
                                   const CachedHead& head) {
  for_slices(head.size, [&](Slice at) {
    store_halves(value_address(head, position, at.offset), within_half_range(at.read(value)));
    uint16_t halves[kLanes];
    store_halves(halves, within_half_range(at.read(key)));
    std::byte* first = key_address(head, position, at.offset);
    for (size_t i = 0; i < at.count; ++i) store(first + i * kCacheStrip * kHalfBytes, halves[i]);
  });
}

// Attention over some positions, before it is divided by `total`.
struct PartialSoftmax {
  float peak = -kInfinity;
  float total = 0;
};

// The positions of one segment that any query of a tile sees. Scores are indexed from `base`.
struct Segment {
  size_t base;
  size_t begin;
  size_t end;
  size_t last;  // of all segments

  size_t first_strip() const { return begin / kStripRows * kStripRows; }
};

template <size_t kQueries>
LATHE_INLINE void store_sums(const Floats (&sums)[kQueries][kStripVectors], FloatChunk* out,
                             size_t offset) {
  LATHE_UNROLL
  for (size_t query = 0; query < kQueries; ++query) {
    store(out[query].values + offset, sums[query][0]);
    store(out[query].values + offset + kLanes, sums[query][1]);
  }
}

template <size_t kQueries>
[[gnu::flatten, gnu::noinline]] void score_segment(const FloatChunk* queries,
                                                   const CachedHead& head, Segment segment,
                                                   FloatChunk* scores) {
  for (size_t position = segment.first_strip(); position < segment.end; position += kStripRows) {
    Floats sums[kQueries][kStripVectors] = {};
    // Pages are scattered, so scoring fetches this segment's values, and mixing the next one's
    // keys.
    const std::byte* keys = key_address(head, position, 0);
    const std::byte* values = keys - head.keys_offset + head.values_offset;
    accumulate<F16, kCacheStrip>(keys, values, queries, 0, head.size, sums);
    store_sums(sums, scores, position - segment.base);
  }
}

template <size_t kQueries>
[[gnu::flatten, gnu::noinline]] void mix_segment(const FloatChunk* weights, const CachedHead& head,
                                                 Segment segment, FloatChunk* mixed) {
  for (size_t channel = 0; channel < head.size; channel += kStripRows) {
    Floats sums[kQueries][kStripVectors] = {};
    for (size_t position = segment.begin; position < segment.end;) {
      const size_t end = smaller(segment.end, (position / kPagePositions + 1) * kPagePositions);
      const std::byte* later =
          value_address(head, smaller(position + kSegmentPositions, segment.last), channel);
      accumulate<F16, kCacheStrip>(value_address(head, position, channel),
                                   later - head.values_offset + head.keys_offset, weights,
                                   position - segment.base, end - segment.base, sums);
      position = end;
    }
    store_sums(sums, mixed, channel);
  }
}

// Turns one query's scores into weights, in place.
inline PartialSoftmax weigh_segment(const Query& query, Segment segment, float* scores) {
  const size_t begin = segment.first_strip() - segment.base;
  const size_t end = (segment.end - segment.base + kLanes - 1) / kLanes * kLanes;
  const size_t first = larger(query.first, segment.base) - segment.base;
  const size_t past = larger(query.last + 1, segment.base) - segment.base;
  for (size_t i = begin; i < smaller(first, end); ++i) scores[i] = -kInfinity;
  for (size_t i = larger(past, begin); i < end; ++i) scores[i] = -kInfinity;

  auto peaks = splat<Floats>(-kInfinity);
  for (size_t i = begin; i < end; i += kLanes) peaks = larger(peaks, load<Floats>(scores + i));
  const auto peak = fold<float>(peaks, kLarger);
  const float shift = peak == -kInfinity ? 0 : peak;
  Floats totals{};
  for (size_t i = begin; i < end; i += kLanes) {
    const Floats weights = exponential(load<Floats>(scores + i) - shift);
    store(scores + i, weights);
    totals += weights;
  }
  return {peak, fold<float>(totals, kAdd)};
}

inline void merge_segment(PartialSoftmax part, const float* mixed, size_t channels,
                          PartialSoftmax& whole, float* merged) {
  if (part.total == 0) return;
  const float peak = larger(whole.peak, part.peak);
  const Floats factors = exponential(Floats{whole.peak - peak, part.peak - peak});
  whole = {peak, whole.total * factors[0] + part.total * factors[1]};
  for (size_t i = 0; i < channels; i += kLanes) {
    store(merged + i, load<Floats>(merged + i) * factors[0] + load<Floats>(mixed + i) * factors[1]);
  }
}

inline void attend(const Query* queries, size_t count, float scale, const CachedHead& head) {
  alignas(kCacheLine) FloatChunk scaled[kFloatTokens];
  alignas(kCacheLine) FloatChunk weights[kFloatTokens];
  alignas(kCacheLine) FloatChunk mixed[kFloatTokens];
  alignas(kCacheLine) FloatChunk merged[kFloatTokens];
  PartialSoftmax parts[kFloatTokens];
  PartialSoftmax wholes[kFloatTokens];

  size_t begin = queries[0].first;
  size_t end = 0;
  for (size_t i = 0; i < count; ++i) {
    begin = smaller(begin, queries[i].first);
    end = larger(end, queries[i].last + 1);
    for_slices(head.size, [&](Slice at) {
      store(scaled[i].values + at.offset, at.read(queries[i].values) * scale);
      store(merged[i].values + at.offset, Floats{});
    });
  }
  for (size_t base = begin - begin % kSegmentPositions; base < end; base += kSegmentPositions) {
    const Segment segment{base, larger(base, begin), smaller(base + kSegmentPositions, end),
                          end - 1};
    with_constant<kFloatTokens>(
        count, [&]<size_t kQueries>() { score_segment<kQueries>(scaled, head, segment, weights); });
    for (size_t i = 0; i < count; ++i) {
      parts[i] = weigh_segment(queries[i], segment, weights[i].values);
    }
    with_constant<kFloatTokens>(
        count, [&]<size_t kQueries>() { mix_segment<kQueries>(weights, head, segment, mixed); });
    for (size_t i = 0; i < count; ++i) {
      merge_segment(parts[i], mixed[i].values, head.size, wholes[i], merged[i].values);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    for_slices(head.size, [&](Slice at) {
      at.write(queries[i].out, at.read(merged[i].values) / wholes[i].total);
    });
  }
}

}  // namespace lathe::kernels::LATHE_ISA
