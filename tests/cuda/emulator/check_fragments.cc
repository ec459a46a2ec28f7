// The emulator and the kernels could share a mistake, so this checks the emulator's fragments
// against NVIDIA's own description of them. It prints how many places agree, and fails if any does
// not.
#include <cstdio>
#include <cute/atom/mma_traits_sm80.hpp>

#include "fragments.h"

namespace {

using namespace lathe::cuda::emulator;

int agreeing = 0;
int differing = 0;

// CuTe maps a lane and its value to a place in a tile whose first index varies fastest.
template <class Layout>
void compare(Layout layout, int lines, int per_register,
             FragmentPlace (*ours)(uint32_t, uint32_t)) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < cute::size<1>(layout); ++value) {
      const FragmentPlace place = ours(lane, value / per_register);
      const int expected = place.line + lines * (place.along * per_register + value % per_register);
      ++(layout(lane, value) == expected ? agreeing : differing);
    }
  }
}

template <class Instruction>
void compare_all() {
  using Traits = cute::MMA_Traits<Instruction>;
  compare(typename Traits::ALayout(), 16, 4, place_in_a);
  compare(typename Traits::BLayout(), 8, 4, place_in_b);
  compare(typename Traits::CLayout(), 16, 1, place_in_sums);
}

}  // namespace

int main() {
  compare_all<cute::SM80_16x8x32_S32S8S8S32_TN>();
  compare_all<cute::SM80_16x8x16_S32S8S8S32_TN>();
  std::printf("%d agree, %d differ\n", agreeing, differing);
  return differing == 0 ? 0 : 1;
}
