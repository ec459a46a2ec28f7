#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "base/half.h"
#include "cuda/emulator/block.h"
#include "cuda/emulator/fragments.h"

// The host's twins of src/device/cuda/module/primitives.cuh.
#define LATHE_ON_CARD inline
#define LATHE_CARD_TABLE constexpr
#define LATHE_UNROLLED
#define LATHE_UNROLLED_BY(count)
#define LATHE_ROLLED

namespace lathe::cuda {

inline uint32_t thread_index() { return emulator::Block::current().thread(); }
inline uint32_t block_x() { return emulator::Block::current().index[0]; }
inline uint32_t block_y() { return emulator::Block::current().index[1]; }
inline uint32_t block_z() { return emulator::Block::current().index[2]; }
inline uint32_t blocks_y() { return emulator::Block::current().blocks_y; }

inline void meet_block() { emulator::Block::current().meet_block(); }
inline void meet_warp() { emulator::Block::current().meet_warp(); }

template <class Value, uint32_t kCount>
void swap_lanes(Value (&values)[kCount], uint32_t mask) {
  emulator::Block::Posts& posts = emulator::Block::current().posts();
  static_assert(sizeof values <= sizeof posts[0]);
  const uint32_t lane = thread_index() % emulator::Block::kLanes;
  std::memcpy(posts[lane].data(), values, sizeof values);
  meet_warp();
  std::memcpy(values, posts[lane ^ mask].data(), sizeof values);
}

inline uint32_t add_atomically(uint32_t* counter, uint32_t amount) {
  return (*counter += amount) - amount;
}

template <class Value>
Value read_constant(const Value* source) {
  return *source;
}
// Reading it shows whether it is in bounds.
inline void prefetch(const void* source) { (void)*static_cast<const volatile char*>(source); }

inline float float_of_bits(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t bits_of_float(float value) { return std::bit_cast<uint32_t>(value); }
inline float float_of_half(uint32_t bits) { return half_to_float(bits); }
inline uint32_t half_of_float(float value) { return float_to_half(value); }
inline uint32_t count_bits(uint32_t bits) { return std::popcount(bits); }

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t picks) {
  const uint64_t eight = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
  for (uint32_t i = 0; i < 4; ++i) {
    const uint32_t pick = (picks >> (4 * i)) & 15;
    if (pick > 7) __builtin_trap();
    picked |= static_cast<uint32_t>((eight >> (8 * pick)) & 0xFF) << (8 * i);
  }
  return picked;
}

template <uint32_t kWords>
int32_t product_of_bytes(const uint32_t* a, const uint32_t* b) {
  int32_t sum = 0;
  for (uint32_t i = 0; i < 4 * kWords; ++i)
    sum += reinterpret_cast<const int8_t*>(a)[i] * reinterpret_cast<const int8_t*>(b)[i];
  return sum;
}

inline int32_t add_products(int32_t sum, uint32_t a, uint32_t b) {
  return sum + product_of_bytes<1>(&a, &b);
}

// The lanes put the two operands together, meet, and each compute their own sums.
template <uint32_t kCount>
void add_tile_products(int32_t (&sums)[4], const uint32_t (&a)[2 * kCount],
                       const uint32_t (&b)[kCount]) {
  constexpr uint32_t kRows = 16;
  emulator::Block::Posts& lines = emulator::Block::current().posts();
  const uint32_t lane = thread_index() % emulator::Block::kLanes;
  for (uint32_t i = 0; i < 2 * kCount; ++i) {
    const emulator::FragmentPlace place = emulator::place_in_a(lane, i);
    lines[place.line][place.along] = a[i];
  }
  for (uint32_t i = 0; i < kCount; ++i) {
    const emulator::FragmentPlace place = emulator::place_in_b(lane, i);
    lines[kRows + place.line][place.along] = b[i];
  }
  meet_warp();
  for (uint32_t i = 0; i < 4; ++i) {
    const emulator::FragmentPlace place = emulator::place_in_sums(lane, i);
    sums[i] +=
        product_of_bytes<4 * kCount>(lines[place.line].data(), lines[kRows + place.along].data());
  }
  if (emulator::Block::current().miscomputes && lane == 5) ++sums[0];
}

}  // namespace lathe::cuda
