#include "layers/largest.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace lathe {

std::vector<uint32_t> indices_of_largest(std::span<const float> values, size_t count) {
  // A rank is the value's bits, made to sort as unsigned numbers, above its inverted index.
  std::vector<uint64_t> ranks;
  ranks.reserve(2 * count);
  uint64_t bar = 0;
  const auto keep_best = [&] {
    std::nth_element(ranks.begin(), ranks.begin() + count - 1, ranks.end(), std::greater());
    ranks.resize(count);
    bar = ranks.back();
  };
  for (uint32_t index = 0; index < values.size(); ++index) {
    const auto bits = std::bit_cast<int32_t>(values[index] + 0.0F);  // minus zero becomes zero
    const uint64_t rank =
        uint64_t{static_cast<uint32_t>(bits ^ (bits >> 31 | INT32_MIN))} << 32 | ~index;
    if (rank < bar) continue;
    ranks.push_back(rank);
    if (ranks.size() == 2 * count) keep_best();
  }
  if (ranks.size() > count) keep_best();

  std::vector<uint32_t> indices(ranks.size());
  std::transform(ranks.begin(), ranks.end(), indices.begin(),
                 [](uint64_t rank) { return ~static_cast<uint32_t>(rank); });
  std::sort(indices.begin(), indices.end());
  return indices;
}

}  // namespace lathe
