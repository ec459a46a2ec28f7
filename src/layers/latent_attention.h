#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "layers/compute.h"
#include "layers/paged_cache.h"
#include "layers/rows.h"

namespace lathe {

// The positions that a row attends to, in ascending order. Empty stands for all up to its own.
using Picks = std::vector<uint32_t>;

// Turns neighbouring pairs of channels by a row's RoPE angles. The pairs come out apart, which
// changes no product between vectors that were both turned here.
void rotate_neighbours(const kernels::Kernels& kernels, std::span<const float> angles,
                       float* values);

// Attention on a compressed cache. All heads share one row per position, as their key; its first
// `rank` channels are also their value.
class LatentAttention {
 public:
  struct Shape {
    size_t heads;
    size_t width;
    size_t rank;
    float scale;
  };

  LatentAttention(CacheLayout& layout, const Shape& shape, CacheType type);

  void store(const kernels::Kernels& kernels, const Place& place, const float* row) const;
  // A row of `queries` has `width` values for each head, and the first `rank` of each are replaced
  // by the result. Every row must have been stored.
  void attend(Compute& compute, std::span<const Place> places, std::span<const Picks> picks,
              Rows queries) const;

 private:
  struct Segment;

  kernels::CachedRows cached(const Place& place) const {
    return {place.pages, stream_, shape_.width};
  }
  void attend_segments(Compute& compute, std::span<const Segment> segments) const;

  Shape shape_;
  kernels::CachedStream stream_;
};

}  // namespace lathe
