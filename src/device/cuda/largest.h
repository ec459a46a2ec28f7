#pragma once

#include "device/cuda/workshop.h"

namespace lathe::cuda {

// Runs a search whose `slice` is left open. Long rows are first thinned out in slices, side by
// side. It works in the second and third of the partial results.
inline void find_largest(Workshop& shop, FindLargest job) {
  const uint32_t slice = std::max(4096U, 8 * job.wanted);
  for (size_t round = 0; job.values.width > 2 * slice; ++round) {
    const size_t width = divide_up(job.values.width, slice) * job.wanted;
    const View kept = view_of(shop.card.reserve_rows(shop.partial_results[1 + round % 2],
                                                     size_t{2} * job.values.count, width));
    auto* labels = reinterpret_cast<uint32_t*>(kept.data + job.values.count * width);
    shop.card.launch(FindLargest{job.values, job.choosers, job.labels, slice, job.wanted, kept.data,
                                 labels, width, false});
    job.values = {kept.data, job.values.count, kept.width, width};
    job.labels = labels;
  }
  job.slice = job.values.width;
  shop.card.launch(job);
}

}  // namespace lathe::cuda
