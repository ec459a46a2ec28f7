#pragma once

#include <span>

#include "layers/paged_cache.h"

namespace lathe {

// A stream with one vector of floats per position: what a loop hands to the next. Being in the
// pages, it is rolled back and reused along with the keys and values.
class CarriedVector {
 public:
  CarriedVector(CacheLayout& layout, size_t width)
      : width_(width), offset_(layout.add_stream(width * sizeof(float))) {}

  std::span<float> at(const Place& place) const {
    return {reinterpret_cast<float*>(place.entry(offset_, width_ * sizeof(float))), width_};
  }

 private:
  size_t width_;
  size_t offset_;
};

}  // namespace lathe
