#pragma once

#include <cstddef>
#include <optional>

namespace lathe {

// Sizes that come from a file go through these; no value means that the result overflowed.
inline std::optional<size_t> checked_add(size_t a, size_t b) {
  size_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return std::nullopt;
  return sum;
}

inline std::optional<size_t> checked_multiply(size_t a, size_t b) {
  size_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

constexpr size_t divide_up(size_t value, size_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

constexpr size_t round_up(size_t value, size_t multiple) {
  return divide_up(value, multiple) * multiple;
}

// The largest number up to `most` that passes, or else `least`. Those below one that passes pass
// too.
template <class Test>
size_t largest_passing(size_t least, size_t most, const Test& passes) {
  while (least < most) {
    const size_t middle = most - (most - least) / 2;
    passes(middle) ? least = middle : most = middle - 1;
  }
  return least;
}

}  // namespace lathe
