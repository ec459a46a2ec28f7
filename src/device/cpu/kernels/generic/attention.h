#pragma once

#include "device/cpu/kernels/kernels.h"

// Both products are the float matmul's inner loop. A position that a query does not see adds an
// exact zero, which makes its result independent of the other queries in the tile.
namespace lathe::kernels::LATHE_ISA {

static_assert(kSegmentPositions <= kChunkColumns);
static_assert(kFloatTokens <= kMaxQueries);

// The extra cache line is as in `FloatChunk`.
struct HeadChunk {
  float values[kMaxHeadSize + kCacheLine / sizeof(float)];
};

// Attention over some positions, before it is divided by `total`.
struct PartialSoftmax {
  float peak = -kInfinity;
  float total = 0;

  float total_with(float sink) const {
    return sink == -kInfinity ? total : total + exponential(splat<Floats>(sink - peak))[0];
  }
};

// The positions of one segment that any query of a tile sees. Scores are indexed from `base`.
struct Segment {
  size_t base;
  size_t begin;
  size_t end;
  size_t last;  // of all segments

  size_t first_strip() const { return begin / kStripRows * kStripRows; }
};

template <size_t kQueries, class Chunk>
LATHE_INLINE void store_sums(const Floats (&sums)[kQueries][kStripVectors], Chunk* out,
                             size_t offset) {
  LATHE_UNROLL
  for (size_t query = 0; query < kQueries; ++query) {
    store(out[query].values + offset, sums[query][0]);
    store(out[query].values + offset + kLanes, sums[query][1]);
  }
}

// Pages are scattered, so scoring prefetches this segment's values, and mixing the next one's keys.
// `line` is being read in `from`; the result is about as far into `to`, on the page of `position`.
LATHE_INLINE const std::byte* counterpart(const CachedHead& head, const std::byte* line,
                                          size_t own_position, CachedStream from, size_t position,
                                          CachedStream to) {
  const std::byte* start = head.pages[own_position / kPagePositions] + from.offset;
  return head.pages[position / kPagePositions] + to.offset + (line - start);
}

template <class Type, size_t kQueries>
[[gnu::flatten, gnu::noinline]] void score_segment(const HeadChunk* queries, const CachedHead& head,
                                                   Segment segment, FloatChunk* scores) {
  for (size_t position = segment.first_strip(); position < segment.end; position += kStripRows) {
    Floats sums[kQueries][kStripVectors] = {};
    for (size_t channel = 0; channel < head.size; channel += kCacheStrip) {
      const auto tile = key_tile<Type>(head, position, channel);
      const std::byte* line = tile.element(0, position);
      const std::byte* ahead = counterpart(head, line, position, head.keys, position, head.values);
      const auto scales = [&](size_t lane) {
        return Type::kScaleBytes == 0 ? splat<Floats>(1.0F)
                                      : load_halves(tile.scale(position + lane));
      };
      const Floats low = scales(0);
      const Floats high = scales(kLanes);
      const size_t end = smaller(channel + kCacheStrip, head.size);
      for (size_t i = channel; i < end; ++i, line += tile.kLineBytes, ahead += tile.kLineBytes) {
        prefetch_lines(ahead, 1);
        accumulate(Type::read(line) * low, Type::read(line + kLanes * Type::kElementBytes) * high,
                   queries, i, sums);
      }
    }
    store_sums(sums, scores, position - segment.base);
  }
}

template <class Type, size_t kQueries>
[[gnu::flatten, gnu::noinline]] void mix_segment(const FloatChunk* weights, const CachedHead& head,
                                                 Segment segment, HeadChunk* mixed) {
  for (size_t channel = 0; channel < head.size; channel += kStripRows) {
    Floats sums[kQueries][kStripVectors] = {};
    for (size_t position = segment.begin; position < segment.end;) {
      const auto tile = value_tile<Type>(head, position, channel);
      const std::byte* line = tile.element(position % kPagePositions, channel);
      const size_t later = smaller(position + kSegmentPositions, segment.last);
      const std::byte* ahead = counterpart(head, line, position, head.values, later, head.keys);
      float scales[kPagePositions];
      for (size_t i = 0; Type::kScaleBytes != 0 && i < kPagePositions; i += kLanes) {
        store(scales + i, load_halves(tile.scale(i)));
      }
      const size_t end = smaller(segment.end, (position / kPagePositions + 1) * kPagePositions);
      for (; position < end; ++position, line += tile.kLineBytes, ahead += tile.kLineBytes) {
        prefetch_lines(ahead, 1);
        const float scale = Type::kScaleBytes == 0 ? 1 : scales[position % kPagePositions];
        accumulate(Type::read(line) * scale,
                   Type::read(line + kLanes * Type::kElementBytes) * scale, weights,
                   position - segment.base, sums);
      }
    }
    store_sums(sums, mixed, channel);
  }
}

inline void bias_segment(const Query& query, Segment segment, float* scores) {
  const size_t past = query.last + 1;
  const size_t begin = larger(segment.begin, past - smaller(past, query.biased));
  const size_t end = smaller(segment.end, past);
  if (begin >= end) return;
  float* own = scores + (begin - segment.base);
  add(own, query.biases + (query.biased - (past - begin)), end - begin, own);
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

// A tile of queries on its way through the segments that any of them sees.
struct AttendingTile {
  AttendingTile(const Query* members, size_t member_count, float scale, const CachedHead& cached)
      : queries(members), count(member_count), head(cached), begin(members[0].first) {
    for (size_t i = 0; i < count; ++i) {
      begin = smaller(begin, queries[i].first);
      end = larger(end, queries[i].last + 1);
      for_slices(head.size, [&](Slice at) {
        store(scaled[i].values + at.offset, at.read(queries[i].values) * scale);
      });
    }
  }

  // Sets `parts` and `mixed` for the segment that starts at `base`.
  [[gnu::noinline]] void reduce(size_t base) {
    const Segment segment{base, larger(base, begin), smaller(base + kSegmentPositions, end),
                          end - 1};
    with_cache_type(head.keys.type, [&]<class Type>(Type /*type*/) {
      with_constant<kFloatTokens>(count, [&]<size_t kQueries>() {
        score_segment<Type, kQueries>(scaled, head, segment, weights);
      });
    });
    for (size_t i = 0; i < count; ++i) {
      bias_segment(queries[i], segment, weights[i].values);
      parts[i] = weigh_segment(queries[i], segment, weights[i].values);
    }
    with_cache_type(head.values.type, [&]<class Type>(Type /*type*/) {
      with_constant<kFloatTokens>(count, [&]<size_t kQueries>() {
        mix_segment<Type, kQueries>(weights, head, segment, mixed);
      });
    });
  }

  alignas(kCacheLine) HeadChunk scaled[kFloatTokens];
  FloatChunk weights[kFloatTokens];
  HeadChunk mixed[kFloatTokens];
  PartialSoftmax parts[kFloatTokens];
  const Query* queries;
  size_t count;
  const CachedHead& head;
  size_t begin;
  size_t end = 0;
};

inline void attend(const Query* queries, size_t count, float scale, const CachedHead& head) {
  AttendingTile tile(queries, count, scale, head);
  alignas(kCacheLine) HeadChunk merged[kFloatTokens];
  PartialSoftmax wholes[kFloatTokens];
  for (size_t i = 0; i < count; ++i) {
    for_slices(head.size, [&](Slice at) { store(merged[i].values + at.offset, Floats{}); });
  }
  for (size_t base = tile.begin - tile.begin % kSegmentPositions; base < tile.end;
       base += kSegmentPositions) {
    tile.reduce(base);
    for (size_t i = 0; i < count; ++i) {
      merge_segment(tile.parts[i], tile.mixed[i].values, head.size, wholes[i], merged[i].values);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    const float total = wholes[i].total_with(queries[i].sink);
    for_slices(head.size,
               [&](Slice at) { at.write(queries[i].out, at.read(merged[i].values) / total); });
  }
}

inline void attend_segment(const Query* queries, size_t count, float scale, const CachedHead& head,
                           size_t segment, std::byte* parts) {
  AttendingTile tile(queries, count, scale, head);
  tile.reduce(segment * kSegmentPositions);
  for (size_t i = 0; i < count; ++i, parts += part_bytes(head.size)) {
    store(parts, tile.parts[i]);
    for_slices(head.size, [&](Slice at) {
      store(parts + kPartHeader + at.offset * sizeof(float),
            load<Floats>(tile.mixed[i].values + at.offset));
    });
  }
}

inline void merge_parts(const std::byte* parts, size_t stride, size_t count, size_t channels,
                        float sink, float* out) {
  alignas(kCacheLine) float merged[kMaxRowWidth];
  for (size_t i = 0; i < channels; i += kLanes) store(merged + i, Floats{});
  PartialSoftmax whole;
  for (const std::byte* part = parts; part != parts + count * stride; part += stride) {
    merge_segment({load<float>(part), load<float>(part + sizeof(float))},
                  reinterpret_cast<const float*>(part + kPartHeader), channels, whole, merged);
  }
  const float total = whole.total_with(sink);
  for_slices(channels, [&](Slice at) { at.write(out, at.read(merged) / total); });
}

}  // namespace lathe::kernels::LATHE_ISA
