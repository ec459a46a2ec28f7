#pragma once

#include <span>

#include "device/cpu/cache.h"
#include "device/cpu/compute.h"

namespace lathe {

// See `SparseAttention::pool`. An input has `width` floats.
struct Pooling {
  size_t group;
  size_t width;
  HostRows biases;
  size_t overlap = 0;  // earlier positions that a group also covers
};

void pool_keys(Compute& compute, const Pooling& pooling, std::span<const StateWalk> walks,
               std::span<const Row> rows, HostRows out);

}  // namespace lathe
