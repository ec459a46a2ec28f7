#pragma once

#include "device/cuda/kernels/common.h"

namespace lathe::cuda {

// A block's search for the largest of some values, by the rules of `indices_of_largest`. It finds
// the least key that is kept, a byte at a time. It lies in shared memory.
struct LargestSearch {
  static constexpr uint32_t kThreads = 256;  // one for each value of a byte

  // Sorts as an unsigned number.
  LATHE_ON_CARD static uint32_t key_of(float value) {
    const uint32_t bits = bits_of_float(value + 0.0F);  // minus zero becomes zero
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return UINT32_MAX;
    return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  }

  // Calls `keep(place, index)` for each of the `wanted` largest, with places in the indices' order.
  // There must be that many.
  template <class Keep>
  LATHE_ON_CARD void run(const float* values, uint32_t count, uint32_t wanted, const Keep& keep) {
    uint32_t bar = 0;
    uint32_t ties = wanted;  // how many of the keys that begin as the bar does are kept
    uint32_t total = 0;
    for (uint32_t known = 0; known < 32; known += 8) {
      const uint32_t shift = 24 - known;
      counts[thread_index()] = 0;
      meet_block();
      for (uint32_t i = thread_index(); i < count; i += kThreads) {
        const uint32_t key = key_of(values[i]);
        if (((key ^ bar) >> shift) < 256) add_atomically(&counts[(key >> shift) & 255], 1);
      }
      meet_block();
      const uint32_t byte = 255 - thread_index();
      const uint32_t own = counts[byte];
      const uint32_t above = team.sum_before(own, total);
      if (above < ties && ties <= above + own) {
        found_bar = bar | byte << shift;
        found_ties = ties - above;
      }
      meet_block();
      bar = found_bar;
      ties = found_ties;
    }

    const uint32_t share = pieces(count, kThreads);
    const uint32_t first = lesser(thread_index() * share, count);
    const uint32_t end = lesser(first + share, count);
    uint32_t larger = 0;
    uint32_t equal = 0;
    for (uint32_t i = first; i < end; ++i) {
      larger += key_of(values[i]) > bar ? 1 : 0;
      equal += key_of(values[i]) == bar ? 1 : 0;
    }
    equal = team.sum_before(equal, total);
    uint32_t place = team.sum_before(larger, total) + lesser(equal, ties);
    for (uint32_t i = first; i < end; ++i) {
      const uint32_t key = key_of(values[i]);
      if (key > bar || (key == bar && equal++ < ties)) keep(place++, i);
    }
  }

  BlockTeam<kThreads, uint32_t> team;
  uint32_t counts[256];
  uint32_t found_bar;
  uint32_t found_ties;
};

struct FindLargestKernel : KernelOf<LargestSearch::kThreads> {
  using Shared = LargestSearch;

  LATHE_ON_CARD static void run(const FindLargest& job, Shared& search) {
    const size_t row = block_x();
    const bool is_cut = job.choosers != nullptr && job.labels == nullptr;
    const uint32_t all = is_cut ? job.choosers[row].count : job.values.width;
    const uint32_t first = lesser(block_y() * job.slice, all);
    const uint32_t count = lesser(job.slice, all - first);
    const float* values = row_of(job.values, row) + first;
    const size_t kept = (job.keeps_by_chooser ? job.choosers[row].row : row) * job.kept_stride +
                        block_y() * job.wanted;
    const auto keep = [&](uint32_t place, uint32_t index) {
      if (job.kept_values != nullptr)
        job.kept_values[kept + place] = index < count ? values[index] : kNever;
      job.kept_labels[kept + place] = job.labels == nullptr
                                          ? first + index
                                          : job.labels[row * job.values.stride + first + index];
    };
    if (count > job.wanted) return search.run(values, count, job.wanted, keep);
    // The padding comes after all real values, and so loses even a tie with them.
    for (uint32_t i = thread_index(); i < job.wanted; i += kThreads) keep(i, i);
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const FindLargest& job) {
  launcher.template run<FindLargestKernel>({job.values.count, pieces(job.values.width, job.slice)},
                                           job);
}

}  // namespace lathe::cuda
