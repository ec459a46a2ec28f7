#pragma once

#include "device/cuda/kernels/product.h"

// Products for many tokens, which wait for arithmetic. A block has four strips and one large tile.
namespace lathe::cuda {

constexpr uint32_t kBlockStrips = 4;
constexpr uint32_t kBlockRows = kBlockStrips * kStripRows;

// Totals pass through shared memory, so that one short loop finishes them, with rows side by side.
struct Totals {
  template <class Work>
  LATHE_ON_CARD void finish(const Work& work, uint32_t threads) const {
    meet_block();
    LATHE_ROLLED
    for (uint32_t i = thread_index(); i < work.tile.count * kBlockRows; i += threads)
      work.finish(i % kBlockRows, i / kBlockRows, at[i / kBlockRows][i % kBlockRows]);
  }

  float at[kLargeTile][kBlockRows + 4];
};

// On the tensor cores. Half a chunk at a time is unpacked into shared memory, and each warp then
// multiplies one strip of it by 32 tokens.
template <class Type>
struct ManyRowsKernel : KernelOf<256, 2> {
  using Work = Assignment<Type, kBlockStrips>;
  static constexpr uint32_t kStageRuns = 4;
  static constexpr uint32_t kRunGroups = 32 / Type::kGroup;
  static constexpr uint32_t kStageGroups = kStageRuns * kRunGroups;
  static constexpr uint32_t kGroupWords = Type::kGroup / 4;
  // A warp has two tiles of 16 rows by four of 8 tokens, and a lane four sums of each.
  using Sums = float[2][4][4];

  // The padding gives the lanes that read a fragment a bank each.
  struct Stage {
    uint32_t weights[8 * kStageRuns][kBlockRows + 8];
    float scales[kStageGroups][kBlockRows];
    float offsets[Type::kHasOffsets ? kStageGroups : 1][kBlockRows];
    FourWords inputs[kLargeTile][2 * kStageRuns + 1];
    float input_scales[kStageRuns][kLargeTile];
    float input_sums[kStageGroups][kLargeTile];
  };
  union Shared {
    Stage stage;
    Totals totals;
  };

  // Where a lane's sums lie within its block; see `add_tile_products`.
  LATHE_ON_CARD static uint32_t row_at(uint32_t tile, uint32_t half) {
    return warp_index() % kBlockStrips * kStripRows + 16 * tile + 8 * half + lane_index() / 4;
  }
  LATHE_ON_CARD static uint32_t first_token(uint32_t tile) {
    return warp_index() / kBlockStrips * 32 + 8 * tile;
  }
  LATHE_ON_CARD static uint32_t token_at(uint32_t tile, uint32_t which) {
    return first_token(tile) + lane_index() % 4 * 2 + which;
  }

  // Calls `body(row tile, token tile, index, row, token)` for each of a lane's sums.
  template <class Body>
  LATHE_ON_CARD static void for_sums(const Body& body) {
    LATHE_UNROLLED
    for (uint32_t i = 0; i < 32; ++i)
      body(i / 16, i / 4 % 4, i % 4, row_at(i / 16, i / 2 % 2), token_at(i / 4 % 4, i % 2));
  }

  // Each warp unpacks two runs of its strip.
  LATHE_ON_CARD static void stage_weights(const Work& work, const std::byte* strip,
                                          uint32_t first_run, Stage& stage) {
    const uint32_t row = thread_index() % kBlockRows;
    LATHE_ROLLED
    for (uint32_t i = 0; i < 2; ++i) {
      const uint32_t own = warp_index() / kBlockStrips * 2 + i;
      const uint32_t index = first_run + own;
      const Run run = Type::read(work.block_of(strip, index), index % (Type::kWeights / 32));
      LATHE_UNROLLED
      for (uint32_t word = 0; word < 8; ++word)
        stage.weights[8 * own + word][row] = run.codes[word];
      LATHE_UNROLLED
      for (uint32_t group = 0; group < kRunGroups; ++group) {
        stage.scales[own * kRunGroups + group][row] = run.scales[group];
        if (Type::kHasOffsets) stage.offsets[own * kRunGroups + group][row] = run.offsets[group];
      }
    }
  }

  // Each thread copies one run of one token.
  LATHE_ON_CARD static void stage_inputs(const std::byte* input, uint32_t first_run, Stage& stage) {
    const uint32_t token = thread_index() / kStageRuns;
    const uint32_t own = thread_index() % kStageRuns;
    const InputChunk& chunk = reinterpret_cast<const InputChunk*>(input)[first_run / 8];
    const uint32_t index = first_run % 8 + own;
    const auto* quads = reinterpret_cast<const FourWords*>(chunk.codes) + 2 * index;
    stage.inputs[token][2 * own] = quads[0];
    stage.inputs[token][2 * own + 1] = quads[1];
    stage.input_scales[own][token] = chunk.scales[index];
    LATHE_UNROLLED
    for (uint32_t group = 0; group < kRunGroups; ++group) {
      stage.input_sums[own * kRunGroups + group][token] =
          input_sum<Type>(chunk, index * kRunGroups + group);
    }
  }

  LATHE_ON_CARD static void multiply_group(const Stage& stage, uint32_t group, uint32_t tokens,
                                           Sums& sums) {
    const uint32_t word = group * kGroupWords + lane_index() % 4;
    uint32_t weights[2][kGroupWords / 2];
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kGroupWords; ++i)
      weights[i % 2][i / 2] = stage.weights[word + i / 4 * 4][row_at(i % 2, i / 2 % 2)];
    LATHE_UNROLLED
    for (uint32_t across = 0; across < 4; ++across) {
      if (first_token(across) >= tokens) break;
      uint32_t inputs[kGroupWords / 4];
      LATHE_UNROLLED
      for (uint32_t i = 0; i < kGroupWords / 4; ++i)
        inputs[i] = stage.inputs[first_token(across) + lane_index() / 4][word / 4 + i].at[word % 4];
      LATHE_UNROLLED
      for (uint32_t down = 0; down < 2; ++down) {
        int32_t dots[] = {kDotStart, kDotStart, kDotStart, kDotStart};
        add_tile_products(dots, weights[down], inputs);
        LATHE_UNROLLED
        for (uint32_t i = 0; i < 4; ++i) {
          const uint32_t row = row_at(down, i / 2);
          const uint32_t token = token_at(across, i % 2);
          sums[down][across][i] = add_group<Type>(
              sums[down][across][i], dots[i], stage.scales[group][row],
              Type::kHasOffsets ? stage.offsets[group][row] : 0,
              stage.input_scales[group / kRunGroups][token], stage.input_sums[group][token]);
        }
      }
    }
  }

  LATHE_ON_CARD static void run(const Multiply& job, Shared& shared) {
    const Work work(job);
    if (work.tile.count == 0) return;
    Stage& stage = shared.stage;
    const std::byte* strip = work.strip(warp_index() % kBlockStrips);
    const std::byte* input = work.input(thread_index() / kStageRuns);
    const uint32_t runs = job.columns / 32;
    Sums sums = {};
    Sums totals = {};
    for (uint32_t first_run = 0; first_run < runs; first_run += kStageRuns) {
      if (warp_index() < kBlockStrips)
        work.prefetch_runs(strip, first_run + kStageRuns, kStageRuns);
      stage_weights(work, strip, first_run, stage);
      stage_inputs(input, first_run, stage);
      meet_block();
      const uint32_t groups = lesser(kStageRuns, runs - first_run) * kRunGroups;
      LATHE_ROLLED
      for (uint32_t group = 0; group < groups; ++group) {
        multiply_group(stage, group, work.tile.count, sums);
        const uint32_t done = first_run * kRunGroups + group + 1;
        if (done % (Type::kTermRuns * kRunGroups) != 0 && done != runs * kRunGroups) continue;
        for_sums([&](uint32_t down, uint32_t across, uint32_t i, uint32_t row, uint32_t token) {
          const float factor = term_factor<Type>(stage.scales[group][row],
                                                 stage.input_scales[group / kRunGroups][token]);
          totals[down][across][i] = fmaf(sums[down][across][i], factor, totals[down][across][i]);
          sums[down][across][i] = 0;
        });
      }
      meet_block();
    }
    for_sums([&](uint32_t down, uint32_t across, uint32_t i, uint32_t row, uint32_t token) {
      shared.totals.at[token][row] = totals[down][across][i];
    });
    shared.totals.finish(work, kThreads);
  }
};

// Float weights, in fused multiply-adds: tensor cores would round otherwise than the CPU. A run at
// a time goes through shared memory. A lane has its row of each strip, and a warp eight tokens.
template <class Type>
struct ManyFloatRowsKernel : KernelOf<256, 2> {
  using Work = Assignment<Type, kBlockStrips>;
  static constexpr uint32_t kOwnTokens = kLargeTile / kWarps;
  using Sums = float[kOwnTokens][kBlockStrips];

  struct Stage {
    float weights[32][kBlockRows];
    FourFloats inputs[kLargeTile][8];
  };
  union Shared {
    Stage stage;
    Totals totals;
  };

  template <class Body>
  LATHE_ON_CARD static void for_sums(const Body& body) {
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwnTokens * kBlockStrips; ++i)
      body(i / kBlockStrips, i % kBlockStrips);
  }

  LATHE_ON_CARD static void multiply_stage(const Stage& stage, Sums& sums) {
    LATHE_ROLLED
    for (uint32_t quad = 0; quad < 8; ++quad) {
      for_sums([&](uint32_t token, uint32_t strip) {
        const FourFloats four = stage.inputs[warp_index() * kOwnTokens + token][quad];
        LATHE_UNROLLED
        for (uint32_t i = 0; i < 4; ++i) {
          sums[token][strip] = fmaf(stage.weights[4 * quad + i][strip * kStripRows + lane_index()],
                                    four.at[i], sums[token][strip]);
        }
      });
    }
  }

  LATHE_ON_CARD static void run(const Multiply& job, Shared& shared) {
    const Work work(job);
    if (work.tile.count == 0) return;
    Stage& stage = shared.stage;
    const std::byte* strip = work.strip(warp_index() % kBlockStrips);
    const auto* input = reinterpret_cast<const FourFloats*>(work.input(thread_index() / 4));
    const uint32_t runs = pieces(job.columns, 32);
    Sums sums = {};
    Sums totals = {};
    for (uint32_t run = 0; run < runs; ++run) {
      // Two warps share a strip, and four threads a token.
      const uint32_t first = warp_index() / kBlockStrips * 16;
      const Fields block = work.block_of(strip, run).from(first * Type::kBytes / 32);
      LATHE_UNROLLED
      for (uint32_t i = 0; i < 16; ++i)
        stage.weights[first + i][thread_index() % kBlockRows] = Type::weight(block, i);
      for (uint32_t quad = thread_index() % 4; quad < 8; quad += 4)
        stage.inputs[thread_index() / 4][quad] = input[8 * run + quad];
      meet_block();
      if (warp_index() * kOwnTokens < work.tile.count) multiply_stage(stage, sums);
      meet_block();
      if ((run + 1) % Type::kTermRuns != 0 && run + 1 != runs) continue;
      for_sums([&](uint32_t token, uint32_t of_strip) {
        totals[token][of_strip] += sums[token][of_strip];
        sums[token][of_strip] = 0;
      });
    }
    for_sums([&](uint32_t token, uint32_t of_strip) {
      shared.totals.at[warp_index() * kOwnTokens + token][of_strip * kStripRows + lane_index()] =
          totals[token][of_strip];
    });
    shared.totals.finish(work, kThreads);
  }
};

}  // namespace lathe::cuda
