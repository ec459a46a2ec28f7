#pragma once

#include <cstdint>

// Which lane of a warp holds what of an `mma` on bytes. check_fragments.cc compares these with
// CuTe.
namespace lathe::cuda::emulator {

// For the operands, `along` counts words of four bytes.
struct FragmentPlace {
  uint32_t line;
  uint32_t along;
};

// The lines are the 16 rows.
constexpr FragmentPlace place_in_a(uint32_t lane, uint32_t index) {
  return {lane / 4 + index % 2 * 8, lane % 4 + index / 2 * 4};
}
// The lines are the 8 columns.
constexpr FragmentPlace place_in_b(uint32_t lane, uint32_t index) {
  return {lane / 4, lane % 4 + index * 4};
}
// A row and a column.
constexpr FragmentPlace place_in_sums(uint32_t lane, uint32_t index) {
  return {lane / 4 + index / 2 * 8, lane % 4 * 2 + index % 2};
}

}  // namespace lathe::cuda::emulator
