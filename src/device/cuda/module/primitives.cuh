#pragma once

#include <cuda_fp16.h>

#include <cstdint>

// All that the kernels need of a card, and the only place for intrinsics and PTX. Each has a twin
// in tests/cuda/emulator/primitives.h.
#define LATHE_ON_CARD __device__ __forceinline__
#define LATHE_CARD_TABLE __device__ const
#define LATHE_UNROLLED _Pragma("unroll")
#define LATHE_PRAGMA(words) _Pragma(#words)
#define LATHE_UNROLLED_BY(count) LATHE_PRAGMA(unroll count)
#define LATHE_ROLLED _Pragma("unroll 1")

namespace lathe::cuda {

LATHE_ON_CARD uint32_t thread_index() { return threadIdx.x; }
LATHE_ON_CARD uint32_t block_x() { return blockIdx.x; }
LATHE_ON_CARD uint32_t block_y() { return blockIdx.y; }
LATHE_ON_CARD uint32_t block_z() { return blockIdx.z; }
LATHE_ON_CARD uint32_t blocks_y() { return gridDim.y; }

LATHE_ON_CARD void meet_block() { __syncthreads(); }
LATHE_ON_CARD void meet_warp() { __syncwarp(); }

// Replaces each value by that of the lane whose number differs from this one's in the mask's bits.
template <class Value, uint32_t kCount>
LATHE_ON_CARD void swap_lanes(Value (&values)[kCount], uint32_t mask) {
  LATHE_UNROLLED
  for (Value& value : values) value = __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

// Returns the value before.
LATHE_ON_CARD uint32_t add_atomically(uint32_t* counter, uint32_t amount) {
  return atomicAdd(counter, amount);
}

// For memory that nothing writes while the kernel runs. It must be aligned for the type.
template <class Value>
LATHE_ON_CARD Value read_constant(const Value* source) {
  return __ldg(source);
}
LATHE_ON_CARD void prefetch(const void* source) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(source)));
}

LATHE_ON_CARD float float_of_bits(uint32_t bits) { return __uint_as_float(bits); }
LATHE_ON_CARD uint32_t bits_of_float(float value) { return __float_as_uint(value); }
// These two use the low half of a word.
LATHE_ON_CARD float float_of_half(uint32_t bits) { return __half2float(__ushort_as_half(bits)); }
LATHE_ON_CARD uint32_t half_of_float(float value) {
  return __half_as_ushort(__float2half_rn(value));
}
LATHE_ON_CARD uint32_t count_bits(uint32_t bits) { return __popc(bits); }

// Byte i of the result is the one of the eight that nibble i of `picks`, below 8, counts to.
LATHE_ON_CARD uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t picks) {
  return __byte_perm(low, high, picks);
}

// Adds the products of four pairs of signed bytes.
LATHE_ON_CARD int32_t add_products(int32_t sum, uint32_t a, uint32_t b) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

// A warp adds the products of 16 rows and 8 columns of signed bytes, 32 or 16 deep, to its sums.
LATHE_ON_CARD void add_tile_products(int32_t (&sums)[4], const uint32_t (&a)[4],
                                     const uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
LATHE_ON_CARD void add_tile_products(int32_t (&sums)[4], const uint32_t (&a)[2],
                                     const uint32_t (&b)[1]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}

}  // namespace lathe::cuda
