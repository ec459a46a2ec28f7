#pragma once

#include "device/cuda/kernels/cache.h"

namespace lathe::cuda {

// A thread for each key. Rows that read the same keys are neighbours in the grid.
template <uint32_t kHeads>
struct ScoreIndexKernel : KernelOf<kSegment, 4> {
  using Shared = KeyScorer<kHeads>;

  LATHE_ON_CARD static void score(const ScoreIndex& job, Chooser chooser, uint32_t index,
                                  Shared& scorer) {
    CachedVector key{};
    if (index < chooser.count) {
      key = CachedVector::at(job.locations[chooser.row].pages, job.keys, 0,
                             index << job.keys.group_bits);
    }
    const float* queries = row_of(job.queries, chooser.row);
    float total = 0;
    for (uint32_t first = 0; first < job.heads; first += kHeads) {
      const uint32_t count = lesser(kHeads, job.heads - first);
      float scores[kHeads] = {};
      scorer.run([&](uint32_t i) { return queries + (first + i) * job.keys.size; }, count, 1,
                 job.keys.size, key, scores);
      LATHE_UNROLLED
      for (uint32_t i = 0; i < kHeads; ++i) {
        if (i >= count) break;
        const bool is_weighted = job.weights.data != nullptr;
        const float weight = is_weighted ? row_of(job.weights, chooser.row)[first + i] : 1;
        total = fmaf(greater(0.0F, scores[i]), weight, total);
      }
    }
    if (index < chooser.count) row_of(job.scores, block_x())[index] = total;
  }

  LATHE_ON_CARD static void run(const ScoreIndex& job, Shared& scorer) {
    const Chooser chooser = job.choosers[block_x()];
    for (uint32_t piece = block_y(); piece < pieces(chooser.count, kThreads); piece += blocks_y())
      score(job, chooser, piece * kThreads + thread_index(), scorer);
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const ScoreIndex& job) {
  const Grid grid{job.scores.count, lesser(pieces(job.scores.width, kSegment), Grid::kMostYz)};
  if (job.heads <= kFewQueries)
    return launcher.template run<ScoreIndexKernel<kFewQueries>>(grid, job);
  launcher.template run<ScoreIndexKernel<kManyQueries>>(grid, job);
}

}  // namespace lathe::cuda
