#pragma once

#include "device/cuda/kernels/largest.h"

// Routing, which never leaves the card.
namespace lathe::cuda {

// A block for each row.
struct ChooseExpertsKernel : KernelOf<LargestSearch::kThreads> {
  struct Shared {
    BlockTeam<kThreads> team;
    LargestSearch search;
  };

  // Takes the experts of all but the best groups out of the choice.
  LATHE_ON_CARD static void keep_best_groups(const ChooseExperts& job, float* ranks) {
    const uint32_t size = job.logits.width / job.groups;
    float* totals = ranks + job.logits.width;
    meet_block();
    for (uint32_t group = thread_index(); group < job.groups; group += kThreads) {
      float best = kNever;
      float second = kNever;
      for (uint32_t i = group * size; i < (group + 1) * size; ++i) {
        second = greater(second, lesser(best, ranks[i]));
        best = greater(best, ranks[i]);
      }
      totals[group] = best + second;
    }
    meet_block();
    for (uint32_t i = thread_index(); i < job.logits.width; i += kThreads) {
      const uint32_t own = LargestSearch::key_of(totals[i / size]);
      uint32_t better = 0;
      for (uint32_t group = 0; group < job.groups; ++group) {
        const uint32_t key = LargestSearch::key_of(totals[group]);
        better += key > own || (key == own && group < i / size) ? 1 : 0;
      }
      if (better >= job.chosen_groups) ranks[i] = kNever;
    }
  }

  LATHE_ON_CARD static float score_alone(const ChooseExperts& job, float logit) {
    if (job.is_sigmoid) return logistic(logit);
    return sqrtf(greater(logit, 0.0F) + log1pf(exponential(-fabsf(logit))));
  }

  LATHE_ON_CARD static void run(const ChooseExperts& job, Shared& shared) {
    const uint32_t count = job.logits.width;
    float* scores = row_of(job.logits, block_x());
    float* ranks = job.ranks + size_t{block_x()} * 2 * count;
    float peak = kNever;
    float total = 0;
    if (job.is_softmax) {
      for (uint32_t i = thread_index(); i < count; i += kThreads) peak = fmaxf(peak, scores[i]);
      peak = shared.team.fold(peak, Largest());
      for (uint32_t i = thread_index(); i < count; i += kThreads)
        total += exponential(scores[i] - peak);
      total = shared.team.fold(total, Plus());
    }
    for (uint32_t i = thread_index(); i < count; i += kThreads) {
      scores[i] =
          job.is_softmax ? exponential(scores[i] - peak) / total : score_alone(job, scores[i]);
      ranks[i] = scores[i] + job.bias[i];
    }
    if (job.groups > 1) keep_best_groups(job, ranks);

    uint32_t* experts = job.experts + size_t{block_x()} * job.chosen;
    if (job.listed == nullptr) {
      shared.search.run(ranks, count, job.chosen,
                        [&](uint32_t place, uint32_t expert) { experts[place] = expert; });
    } else {
      for (uint32_t place = thread_index(); place < job.chosen; place += kThreads)
        experts[place] = job.listed[size_t{block_x()} * job.chosen + place];
    }
    meet_block();
    for (uint32_t place = thread_index(); place < job.chosen; place += kThreads) {
      float sum = 1e-20F;
      for (uint32_t i = 0; i < job.chosen; ++i) sum += scores[experts[i]];
      job.weights[size_t{block_x()} * job.chosen + place] =
          scores[experts[place]] / (job.normalises ? sum : 1) * job.scale;
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const ChooseExperts& job) {
  launcher.template run<ChooseExpertsKernel>({job.logits.count}, job);
}

// One block sorts by counting. An expert's visits end up in any order, which changes no result.
struct SortVisitsKernel : KernelOf<256> {
  using Shared = BlockTeam<kThreads, uint32_t>;

  LATHE_ON_CARD static void run(const SortVisits& job, Shared& team) {
    for (uint32_t i = thread_index(); i < job.expert_count; i += kThreads) job.counters[i] = 0;
    meet_block();
    for (uint32_t i = thread_index(); i < job.count; i += kThreads)
      add_atomically(&job.counters[job.experts[i]], 1);
    meet_block();

    uint32_t visits_before = 0;
    uint32_t tiles_before = 0;
    for (uint32_t first = 0; first < job.expert_count; first += kThreads) {
      const uint32_t expert = first + thread_index();
      const uint32_t count = expert < job.expert_count ? job.counters[expert] : 0;
      uint32_t visits = 0;
      uint32_t tiles = 0;
      const uint32_t start = visits_before + team.sum_before(count, visits);
      uint32_t tile = tiles_before + team.sum_before(pieces(count, job.tile_size), tiles);
      for (uint32_t done = 0; done < count; done += job.tile_size)
        job.tiles[tile++] = {expert, start + done, lesser(job.tile_size, count - done)};
      if (count > 0) job.counters[expert] = start;
      visits_before += visits;
      tiles_before += tiles;
    }
    for (uint32_t i = tiles_before + thread_index(); i < job.tile_count; i += kThreads)
      job.tiles[i] = {0, 0, 0};
    meet_block();
    for (uint32_t i = thread_index(); i < job.count; i += kThreads)
      job.visits[add_atomically(&job.counters[job.experts[i]], 1)] = i;
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const SortVisits& job) {
  launcher.template run<SortVisitsKernel>({1}, job);
}

struct AddVisitsKernel : KernelOf<256> {
  LATHE_ON_CARD static void run(const AddVisits& job, Shared& /*shared*/) {
    const uint32_t column = block_y() * kThreads + thread_index();
    if (column >= job.out.width) return;
    const size_t first = size_t{block_x()} * job.chosen;
    float sum = 0;
    for (size_t visit = first; visit < first + job.chosen; ++visit)
      sum = fmaf(job.results[visit * job.out.width + column], job.weights[visit], sum);
    row_of(job.out, block_x())[column] += sum;
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const AddVisits& job) {
  launcher.template run<AddVisitsKernel>(
      {job.out.count, pieces(job.out.width, AddVisitsKernel::kThreads)}, job);
}

}  // namespace lathe::cuda
