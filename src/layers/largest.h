#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lathe {

// The indices of the `count` largest values, in ascending order. Of equal values the earlier wins,
// and NaN is ordered like any other, so the choice depends on nothing but the values' bits.
std::vector<uint32_t> indices_of_largest(std::span<const float> values, size_t count);

}  // namespace lathe
