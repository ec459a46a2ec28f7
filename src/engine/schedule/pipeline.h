#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"

namespace lathe {

// Pipeline parallelism: the ranks or cards that a pass goes through, each of which can work on
// another pass meanwhile.
struct Pipeline {
  size_t stages = 1;
  double fixed_rows = 0;  // the cost of reading the weights for a pass, as a number of rows

  // One more than the stages, so that none waits for the network.
  size_t most_passes() const { return stages == 1 ? 1 : stages + 1; }

  // Each chunk of a prompt pays the fixed cost, and the later stages idle through the first chunk.
  // The sum is least at this size.
  size_t chunk_rows(size_t prompt_rows) const {
    constexpr size_t kStep = 32;
    if (stages == 1 || prompt_rows == 0) return SIZE_MAX;
    const double best = std::sqrt(prompt_rows * fixed_rows / (stages - 1));
    return kStep * divide_up(static_cast<size_t>(std::clamp<double>(best, 1, prompt_rows)), kStep);
  }
};

}  // namespace lathe
