#include "layers/latent_attention.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "layers/attention_work.h"

namespace lathe {

using kernels::kSegmentPositions;

// A run of one row's positions. Every row is cut in the same way whatever its company, and its
// segments are merged in order, so threads can share a single row.
struct LatentAttention::Segment {
  const Place* place;
  const Picks* picks;
  float* queries;
  size_t first;  // counted among the row's positions
  size_t count;
  size_t of_row;  // how many segments the row has
};

void rotate_neighbours(const kernels::Kernels& kernels, std::span<const float> angles,
                       float* values) {
  const size_t pairs = angles.size() / 2;
  std::array<float, kernels::kMaxRowWidth / 2> seconds;
  for (size_t pair = 0; pair < pairs; ++pair) {
    seconds[pair] = values[2 * pair + 1];
    values[pair] = values[2 * pair];
  }
  std::copy_n(seconds.begin(), pairs, values + pairs);
  kernels.rotate(values, angles.data(), angles.data() + pairs, pairs);
}

LatentAttention::LatentAttention(CacheLayout& layout, const Shape& shape, CacheType type)
    : shape_(shape), stream_{layout.add_stream(kernels::cached_bytes(type, shape.width)), type} {}

void LatentAttention::store(const kernels::Kernels& kernels, const Place& place,
                            const float* row) const {
  kernels.cache_row(row, place.position, cached(place));
}

void LatentAttention::attend(Compute& compute, std::span<const Place> places,
                             std::span<const Picks> picks, Rows queries) const {
  const auto seen_by = [&](size_t row) {
    return picks[row].empty() ? places[row].position + 1 : picks[row].size();
  };
  const Profile::Step step(compute.profile, "attention",
                           attention_work(places, kernels::cached_bytes(stream_.type, shape_.width),
                                          shape_.heads * (shape_.width + shape_.rank), seen_by));
  // Enough to share out evenly, and few enough for their parts to stay in cache.
  const size_t batch = 8 * compute.pool.threads();
  std::vector<Segment> segments;
  for (size_t row = 0; row < places.size(); ++row) {
    const size_t seen = seen_by(row);
    for (size_t first = 0; first < seen; first += kSegmentPositions) {
      segments.push_back({&places[row], &picks[row], queries[row], first,
                          std::min(kSegmentPositions, seen - first),
                          divide_up(seen, kSegmentPositions)});
    }
    if (segments.size() < batch && row + 1 < places.size()) continue;
    attend_segments(compute, segments);
    segments.clear();
  }
}

void LatentAttention::attend_segments(Compute& compute, std::span<const Segment> segments) const {
  const size_t strip_heads = compute.kernels.strip_rows;
  const size_t strips = divide_up(shape_.heads, strip_heads);
  const size_t head_bytes = kernels::part_bytes(shape_.rank);
  const size_t segment_bytes = strips * strip_heads * head_bytes;
  auto* parts = reinterpret_cast<std::byte*>(
      compute.partial_results.reserve(segments.size() * segment_bytes / sizeof(float)));

  compute.pool.for_each(segments.size() * strips, [&](size_t task, size_t /*thread*/) {
    const Segment& segment = segments[task / strips];
    const size_t head = task % strips * strip_heads;
    std::array<uint32_t, kSegmentPositions> run{};
    std::iota(run.begin(), run.end(), segment.first);
    compute.kernels.attend_latent(
        {segment.queries + head * shape_.width, std::min(strip_heads, shape_.heads - head)},
        shape_.scale, cached(*segment.place),
        segment.picks->empty() ? run.data() : &(*segment.picks)[segment.first], segment.count,
        shape_.rank, parts + task * strip_heads * head_bytes);
  });

  std::vector<size_t> starts;
  for (size_t index = 0; index < segments.size(); index += segments[index].of_row)
    starts.push_back(index);
  compute.pool.for_each(starts.size() * shape_.heads, [&](size_t task, size_t /*thread*/) {
    const size_t index = starts[task / shape_.heads];
    const size_t head = task % shape_.heads;
    compute.kernels.merge_parts(parts + index * segment_bytes + head * head_bytes, segment_bytes,
                                segments[index].of_row, shape_.rank,
                                segments[index].queries + head * shape_.width);
  });
}

}  // namespace lathe
