// AVX-512 with VNNI: Cascade Lake, Zen 4 and later.
#define LATHE_ISA avx512

#include "kernels/avx512/operations.h"

namespace lathe::kernels::avx512 {

constexpr bool kSumsInPairs = false;

// Sums, in each lane, the products of four unsigned codes less `kZero` and four activations.
template <int32_t kZero>
struct Dot {
  // `low` and `high` sum a group's activations in the first and last two places of each four.
  static int32_t start(uint32_t low, uint32_t high) { return (low + high) * -kZero; }

  static Ints add(Ints sums, Words codes, Words activations) {
    // Around the intrinsic, GCC 12 copies every accumulator to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(activations));
    return sums;
  }

  static Ints finish(Ints sums) { return sums; }
};

}  // namespace lathe::kernels::avx512

#include "kernels/generic/table.h"

namespace lathe::kernels::avx512 {
extern constinit const Kernels kTable = make_table("avx512");
}
