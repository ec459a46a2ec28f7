#pragma once

#include "device/cuda/kernels/product.h"

namespace lathe::cuda {

// A product for a few tokens, which waits for memory. A block has one strip, with a lane for each
// row. Its warps compute terms side by side, and then one warp for each token adds them in order.
template <class Type, uint32_t kTokens>
struct FewRowsKernel : KernelOf<256, 2> {
  using Work = Assignment<Type, 1>;
  static constexpr uint32_t kRoundTerms = kTokens == 1 ? 64 : 32;
  // More would have their loads moved to the start, and run out of registers.
  static constexpr uint32_t kRunsAtOnce = kTokens == 1 ? Type::kTermRuns : 1;
  static constexpr uint32_t kQuadsAtOnce = kTokens == 1 ? 8 : 4;

  struct Term {
    float sum;
    float factor;
  };
  struct Shared {
    Term terms[kRoundTerms][kTokens][kStripRows];
  };

  LATHE_ON_CARD static void add_run(const Run& run, const InputChunk& chunk, uint32_t index,
                                    Term& term) {
    constexpr uint32_t kGroups = 32 / Type::kGroup;
    const auto* quads = reinterpret_cast<const FourWords*>(chunk.codes) + 2 * index;
    const FourWords codes[] = {quads[0], quads[1]};
    LATHE_UNROLLED
    for (uint32_t group = 0; group < kGroups; ++group) {
      int32_t dot = kDotStart;
      LATHE_UNROLLED
      for (uint32_t i = group * 8 / kGroups; i < (group + 1) * 8 / kGroups; ++i)
        dot = add_products(dot, run.codes[i], codes[i / 4].at[i % 4]);
      term.sum =
          add_group<Type>(term.sum, dot, run.scales[group], run.offsets[group], chunk.scales[index],
                          input_sum<Type>(chunk, index * kGroups + group));
    }
    term.factor = term_factor<Type>(run.scales[0], chunk.scales[index]);
  }

  LATHE_ON_CARD static void sum_codes(const Work& work, const std::byte* strip,
                                      const std::byte* const (&inputs)[kTokens], uint32_t first_run,
                                      Term (&terms)[kTokens]) {
    constexpr uint32_t kBlockRuns = Type::kWeights / 32;
    LATHE_UNROLLED_BY(kRunsAtOnce)
    for (uint32_t i = 0; i < Type::kTermRuns; ++i) {
      const Run run =
          Type::read(work.block_of(strip, first_run + i / kBlockRuns * kBlockRuns), i % kBlockRuns);
      LATHE_UNROLLED
      for (uint32_t token = 0; token < kTokens; ++token) {
        add_run(run, reinterpret_cast<const InputChunk*>(inputs[token])[first_run / 8],
                first_run % 8 + i, terms[token]);
      }
    }
  }

  LATHE_ON_CARD static void sum_floats(const Work& work, const std::byte* strip,
                                       const std::byte* const (&inputs)[kTokens],
                                       uint32_t first_run, Term (&terms)[kTokens]) {
    const uint32_t end = lesser(first_run + Type::kTermRuns, pieces(work.job.columns, 32));
    LATHE_ROLLED
    for (uint32_t run = first_run; run < end; ++run) {
      const Fields block = work.block_of(strip, run);
      LATHE_UNROLLED_BY(kQuadsAtOnce)
      for (uint32_t quad = 0; quad < 8; ++quad) {
        const Fields four_weights = block.from(quad * Type::kBytes / 8);
        LATHE_UNROLLED
        for (uint32_t i = 0; i < 4 * kTokens; ++i) {
          const FourFloats four =
              reinterpret_cast<const FourFloats*>(inputs[i / 4])[8 * run + quad];
          float& sum = terms[i / 4].sum;
          sum = fmaf(Type::weight(four_weights, i % 4), four.at[i % 4], sum);
        }
      }
    }
    for (Term& term : terms) term.factor = 1;
  }

  LATHE_ON_CARD static void run(const Multiply& job, Shared& shared) {
    const Work work(job);
    if (work.tile.count == 0) return;
    const std::byte* strip = work.strip(0);
    const std::byte* inputs[kTokens];
    LATHE_UNROLLED
    for (uint32_t token = 0; token < kTokens; ++token) inputs[token] = work.input(token);

    const uint32_t all_terms = pieces(job.columns, 32 * Type::kTermRuns);
    float total = 0;
    for (uint32_t first = 0; first < all_terms; first += kRoundTerms) {
      const uint32_t count = lesser(kRoundTerms, all_terms - first);
      if (first > 0) meet_block();
      LATHE_ROLLED
      for (uint32_t term = warp_index(); term < count; term += kWarps) {
        Term terms[kTokens] = {};
        work.prefetch_runs(strip, (first + term) * Type::kTermRuns, Type::kTermRuns);
        if constexpr (Type::kSumming == Summing::kFloats) {
          sum_floats(work, strip, inputs, (first + term) * Type::kTermRuns, terms);
        } else {
          sum_codes(work, strip, inputs, (first + term) * Type::kTermRuns, terms);
        }
        LATHE_UNROLLED
        for (uint32_t token = 0; token < kTokens; ++token)
          shared.terms[term][token][lane_index()] = terms[token];
      }
      meet_block();
      for (uint32_t term = 0; warp_index() < kTokens && term < count; ++term) {
        const Term next = shared.terms[term][warp_index()][lane_index()];
        total = fmaf(next.sum, next.factor, total);
      }
    }
    work.finish(lane_index(), warp_index(), total);
  }
};

}  // namespace lathe::cuda
