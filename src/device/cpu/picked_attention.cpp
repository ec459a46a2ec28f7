#include "device/cpu/picked_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "device/cpu/attention_work.h"
#include "device/cpu/index.h"
#include "device/cpu/on_host.h"

namespace lathe {
namespace {

using kernels::kSegmentPositions;

// The positions that one row sees: those of its picked groups, and then a run up to its own.
class SeenPositions {
 public:
  SeenPositions(const PickingRows& rows, size_t row)
      : group_(rows.group), end_(rows.places[row].position + 1) {
    if (rows.picks.count == 0 || !needs_picks(end_ - 1, group_, rows.picks.width)) return;
    groups_ = {reinterpret_cast<const uint32_t*>(rows.picks[row]), rows.picks.width};
    run_start_ = end_ - end_ % group_;
  }

  size_t size() const { return picked() + end_ - run_start_; }
  size_t segments() const { return divide_up(size(), kSegmentPositions); }

  // Returns how many positions the segment has.
  size_t list_segment(size_t segment, uint32_t* out) const {
    const size_t first = segment * kSegmentPositions;
    const size_t count = std::min(kSegmentPositions, size() - first);
    size_t done = 0;
    for (size_t pick = first / group_; done < count && pick < groups_.size(); ++pick) {
      for (size_t i = 0; i < group_; ++i) out[done++] = groups_[pick] * group_ + i;
    }
    std::iota(out + done, out + count, run_start_ + first + done - picked());
    return count;
  }

 private:
  size_t picked() const { return groups_.size() * group_; }

  size_t group_;
  size_t end_;
  std::span<const uint32_t> groups_;
  size_t run_start_ = 0;
};

// What one row sees in two streams: segments of its window, and then segments of summaries.
class SeenSummaries {
 public:
  SeenSummaries(const SummarisedRows& rows, size_t row)
      : of_(rows.summaries),
        end_(rows.places[row].position + 1),
        recent_(std::min(end_, rows.window)),
        summaries_(of_.seen_from(end_ - 1)) {
    if (summaries_ > 0 && summaries_ < end_ / of_.ratio)
      picks_ = reinterpret_cast<const uint32_t*>(on_host(of_.picks)[row]);
  }

  size_t size() const { return recent_ + summaries_; }
  size_t recent_segments() const { return divide_up(recent_, kSegmentPositions); }
  size_t segments() const { return recent_segments() + divide_up(summaries_, kSegmentPositions); }

  // Lists indexes into the segment's own stream, and returns how many there are.
  size_t list_segment(size_t segment, uint32_t* out) const {
    const bool is_recent = segment < recent_segments();
    const size_t first = (is_recent ? segment : segment - recent_segments()) * kSegmentPositions;
    const size_t count = std::min(kSegmentPositions, (is_recent ? recent_ : summaries_) - first);
    if (is_recent) {
      std::iota(out, out + count, end_ - recent_ + first);
      return count;
    }
    const size_t stride = of_.ratio / of_.stored().group;
    for (size_t i = 0; i < count; ++i)
      out[i] = ((picks_ == nullptr ? first + i : picks_[first + i]) + 1) * stride - 1;
    return count;
  }

 private:
  const Summaries& of_;
  size_t end_, recent_, summaries_;
  const uint32_t* picks_ = nullptr;
};

SeenPositions seen_by(const PickingRows& rows, size_t row) { return {rows, row}; }
SeenSummaries seen_by(const SummarisedRows& rows, size_t row) { return {rows, row}; }

// Some heads that one call of a kernel takes through a segment.
struct HeadRange {
  size_t first;
  size_t count;
};

struct SegmentTask {
  const Place& place;
  HeadRange heads;
  kernels::HeadStrip queries;
  std::span<const uint32_t> positions;
  std::byte* parts;
  size_t row;
  size_t segment;
};

// What tells the kinds of attention apart.
struct ListedAttention {
  size_t heads;
  size_t query_size;
  size_t result_size;
  size_t position_bytes;
  std::vector<HeadRange> ranges;
  std::function<void(const SegmentTask& task)> reduce;
  std::span<const float> sinks = {};
};

// Every row is cut in the same way whatever its company, and its segments are merged in order, so
// threads can share a single row.
struct RowSegment {
  size_t row;
  size_t index;
};

template <class Seeing>
void attend_segments(Compute& compute, const ListedAttention& attention, const Seeing& rows,
                     std::span<const RowSegment> segments) {
  const size_t head_bytes = kernels::part_bytes(attention.result_size);
  const size_t segment_bytes = round_up(attention.heads, compute.kernels.strip_rows) * head_bytes;
  auto* parts = reinterpret_cast<std::byte*>(
      compute.partial_results.reserve(segments.size() * segment_bytes / sizeof(float)));
  const auto query_of = [&](size_t row, size_t head) {
    return rows.queries[row] + head * attention.query_size;
  };

  const size_t ranges = attention.ranges.size();
  compute.pool.for_each(segments.size() * ranges, [&](size_t task, size_t /*thread*/) {
    const auto [row, index] = segments[task / ranges];
    const HeadRange heads = attention.ranges[task % ranges];
    std::array<uint32_t, kSegmentPositions> positions{};
    const size_t count = seen_by(rows, row).list_segment(index, positions.data());
    attention.reduce({rows.places[row],
                      heads,
                      {query_of(row, heads.first), heads.count},
                      {positions.data(), count},
                      parts + task / ranges * segment_bytes + heads.first * head_bytes,
                      row,
                      index});
  });

  std::vector<size_t> starts;
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].index == 0) starts.push_back(i);
  }
  compute.pool.for_each(starts.size() * attention.heads, [&](size_t task, size_t /*thread*/) {
    const size_t start = starts[task / attention.heads];
    const size_t head = task % attention.heads;
    const size_t row = segments[start].row;
    compute.kernels.merge_parts(parts + start * segment_bytes + head * head_bytes, segment_bytes,
                                seen_by(rows, row).segments(), attention.result_size,
                                attention.sinks.empty() ? -HUGE_VALF : attention.sinks[head],
                                query_of(row, head));
  });
}

template <class Seeing>
void attend_listed(Compute& compute, const ListedAttention& attention, const Seeing& rows) {
  const Profile::Step step(
      compute.profile, "attention",
      attention_work(rows.places, attention.position_bytes,
                     attention.heads * (attention.query_size + attention.result_size),
                     [&](size_t row) { return seen_by(rows, row).size(); }));
  // Enough to share out evenly, and few enough for their parts to stay in cache.
  const size_t batch = 8 * compute.pool.threads();
  std::vector<RowSegment> segments;
  for (size_t row = 0; row < rows.places.size(); ++row) {
    const size_t count = seen_by(rows, row).segments();
    for (size_t index = 0; index < count; ++index) segments.push_back({row, index});
    if (segments.size() < batch && row + 1 < rows.places.size()) continue;
    attend_segments(compute, attention, rows, segments);
    segments.clear();
  }
}

// Cuts each run of `run` heads into ranges of up to `most`.
std::vector<HeadRange> head_ranges(size_t heads, size_t run, size_t most) {
  std::vector<HeadRange> ranges;
  for (size_t first = 0; first < heads; first += ranges.back().count)
    ranges.push_back({first, std::min(most, run - first % run)});
  return ranges;
}

kernels::CachedRows head_rows(const Place& place, const Stream& stream, size_t size,
                              size_t kv_head) {
  kernels::CachedRows rows = place.rows(stream, size);
  rows.stream.offset += kv_head * kPagePositions * cached_bytes(stream.type, size);
  return rows;
}

}  // namespace

void attend_latent(Compute& compute, const Stream& stream, const LatentShape& shape, float scale,
                   const PickingRows& rows) {
  const auto reduce = [&](const SegmentTask& task) {
    compute.kernels.attend_latent(task.queries, scale, task.place.rows(stream, shape.width),
                                  task.positions.data(), task.positions.size(), shape.rank,
                                  task.parts);
  };
  attend_listed(compute,
                {shape.heads, shape.width, shape.rank, stream.bytes,
                 head_ranges(shape.heads, shape.heads, compute.kernels.strip_rows), reduce},
                rows);
}

void attend_summarised(Compute& compute, const Stream& recent, size_t heads, const Softmax& softmax,
                       const SummarisedRows& rows) {
  const size_t size = rows.queries.width / heads;
  const auto reduce = [&](const SegmentTask& task) {
    const kernels::CachedRows cached =
        task.segment < seen_by(rows, task.row).recent_segments()
            ? task.place.rows(recent, size)
            : grouped_rows(rows.summary_places[task.row], rows.summaries.stored(), size);
    compute.kernels.attend_latent(task.queries, softmax.scale, cached, task.positions.data(),
                                  task.positions.size(), size, task.parts);
  };
  attend_listed(
      compute,
      {heads, size, size, recent.bytes, head_ranges(heads, heads, compute.kernels.strip_rows),
       reduce, on_host(softmax.sinks).span(0)},
      rows);
}

void store_head_rows(const kernels::Kernels& kernels, const CachedHeads& cached, const Place& place,
                     const float* keys, const float* values) {
  const size_t size = cached.shape.head_size;
  for (size_t head = 0; head < cached.shape.kv_heads; ++head) {
    kernels.cache_row(keys + head * size, place.position,
                      head_rows(place, cached.keys, size, head));
    kernels.cache_row(values + head * size, place.position,
                      head_rows(place, cached.values, size, head));
  }
}

void attend_head_rows(Compute& compute, const CachedHeads& cached, float scale,
                      const PickingRows& rows) {
  const size_t size = cached.shape.head_size;
  const size_t sharing = cached.shape.heads / cached.shape.kv_heads;
  const auto reduce = [&](const SegmentTask& task) {
    const size_t kv_head = task.heads.first / sharing;
    compute.kernels.attend_rows(task.queries, scale,
                                head_rows(task.place, cached.keys, size, kv_head),
                                head_rows(task.place, cached.values, size, kv_head),
                                task.positions.data(), task.positions.size(), task.parts);
  };
  // Even ranges, since a short one has too few sums to keep the multipliers busy.
  const size_t most = divide_up(sharing, divide_up(sharing, compute.kernels.max_queries));
  attend_listed(compute,
                {cached.shape.heads, size, size, cached.keys.bytes + cached.values.bytes,
                 head_ranges(cached.shape.heads, sharing, most), reduce},
                rows);
}

}  // namespace lathe
