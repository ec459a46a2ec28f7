#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "models/architecture.h"

namespace lathe {

// Cuts layers of these sizes into one range for each capacity, so that all are about equally full.
// No range is empty; throws `UsageError` if there are too few layers for that. None begins after
// `last_cut`.
std::vector<LayerRange> split_layers(std::span<const size_t> sizes,
                                     std::span<const size_t> capacities,
                                     size_t last_cut = SIZE_MAX);

}  // namespace lathe
