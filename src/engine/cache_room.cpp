#include "engine/cache_room.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lathe {
namespace {

constexpr size_t kUsualFurtherContexts = 4;
constexpr size_t kMostUsualFurtherBytes = size_t{8} << 30;

}  // namespace

// Each further request may leave most of its last page empty.
size_t context_pages(const Plan& plan) {
  return divide_up(plan.context_size, kPagePositions) + plan.parallel - 1;
}

size_t further_pages(const Plan& plan, std::optional<size_t> cache_bytes) {
  const size_t page_bytes = plan.cache_bytes_per_token * kPagePositions;
  if (cache_bytes) return std::min(*cache_bytes, plan.available_bytes) / page_bytes;
  // Memory that earlier conversations took from mapped weights would be paid for in disk reads.
  const size_t spare = plan.spare_bytes() - std::min(plan.spare_bytes(), plan.weights.mapped_bytes);
  return std::min(kUsualFurtherContexts * context_pages(plan),
                  std::min(spare / 4, kMostUsualFurtherBytes) / page_bytes);
}

}  // namespace lathe
