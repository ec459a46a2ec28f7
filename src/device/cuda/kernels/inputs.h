#pragma once

#include "device/cuda/kernels/rows.h"

// Kernels that bring rows into the form that a product reads.
namespace lathe::cuda {

// A warp for each chunk, and eight neighbouring values for each lane.
struct PrepareInputsKernel : KernelOf<kNormThreads> {
  static constexpr uint32_t kOwn = kChunkColumns / kWarp;

  struct Shared {
    BlockTeam<kThreads> sums;
    BlockTeam<kThreads, uint32_t> peaks;
  };

  // As bits, so that a NaN wins and reaches the output through the scale.
  LATHE_ON_CARD static uint32_t magnitude(float value) { return bits_of_float(value) & 0x7FFFFFFF; }

  LATHE_ON_CARD static void round(const float (&values)[kOwn], float peak, float scale,
                                  InputChunk& chunk) {
    const float inverse = peak > 1e-30F ? 127 / peak : 0;
    uint32_t words[kOwn / 4] = {};
    uint32_t sum[] = {0};
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i) {
      const uint32_t code = bits_of_float(values[i] * inverse + kRoundingBias) - kRoundingBits;
      words[i / 4] |= (code & 0xFF) << (i % 4 * 8);
      sum[0] += code;
    }
    const uint32_t lane = lane_index();
    chunk.codes[2 * lane] = words[0];
    chunk.codes[2 * lane + 1] = words[1];
    fold_lanes(sum, 2, Plus());
    uint32_t other[] = {sum[0]};
    swap_lanes(other, 2);
    if (lane % 2 == 0) chunk.sums_of_16[lane / 2] = static_cast<int32_t>(sum[0]);
    if (lane % 4 != 0) return;
    chunk.sums_of_32[lane / 4] = static_cast<int32_t>(sum[0] + other[0]);
    chunk.scales[lane / 4] = scale;
  }

  LATHE_ON_CARD static void run(const PrepareInputs& job, Shared& shared) {
    const size_t input = block_x();
    const uint32_t slice_width = job.rows.width / job.slices;
    const float* row = row_of(job.rows, input / job.slices) + input % job.slices * slice_width;
    const uint32_t known = lesser(job.columns, slice_width);
    const Normaliser normalised(shared.sums, job.norm, row);
    const auto value_at = [&](uint32_t i) { return i < known ? normalised(row[i], i) : 0; };

    uint32_t peak[] = {0};
    if (job.span == kWholeRow) {
      peak[0] = magnitude(1e-5F);  // BitNet's floor
      for (uint32_t i = thread_index(); i < known; i += kThreads)
        peak[0] = greater(peak[0], magnitude(value_at(i)));
      peak[0] = shared.peaks.fold(peak[0], Largest());
      if (block_y() + thread_index() == 0) job.row_scales[input] = float_of_bits(peak[0]) / 127;
    }

    const uint32_t chunks = pieces(job.columns, kChunkColumns);
    const uint32_t chunk = block_y() * kWarps + warp_index();
    if (chunk >= chunks) return;
    const size_t index = input * chunks + chunk;
    if (job.span == kUnrounded) {
      float* out = reinterpret_cast<float*>(job.out) + index * kChunkColumns;
      for (uint32_t i = lane_index(); i < kChunkColumns; i += kWarp)
        out[i] = value_at(chunk * kChunkColumns + i);
      return;
    }
    float values[kOwn];
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i) {
      values[i] = value_at(chunk * kChunkColumns + lane_index() * kOwn + i);
      peak[0] = greater(peak[0], magnitude(values[i]));
    }
    if (job.span != kWholeRow) fold_lanes(peak, job.span / kOwn, Largest());
    const float largest = float_of_bits(peak[0]);
    round(values, largest, job.span == kWholeRow ? 1 : largest / 127,
          reinterpret_cast<InputChunk*>(job.out)[index]);
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const PrepareInputs& job) {
  constexpr uint32_t kBlockColumns = PrepareInputsKernel::kWarps * kChunkColumns;
  launcher.template run<PrepareInputsKernel>(
      {job.rows.count * job.slices, pieces(job.columns, kBlockColumns)}, job);
}

// A block of threads for each block of the transform, whose butterflies are in the CPU's order.
struct RotateInputsKernel : KernelOf<128> {
  LATHE_ON_CARD static void run(const RotateInputs& job, Shared& /*shared*/) {
    const float* row = row_of(job.from, block_x() / job.slices) +
                       block_x() % job.slices * (job.from.width / job.slices);
    const uint32_t first = block_y() * job.block;
    float* out = row_of(job.to, block_x()) + first;
    for (uint32_t i = thread_index(); i < job.block; i += kThreads)
      out[i] = row[job.sources[first + i]] * job.factors[first + i];
    for (uint32_t apart = 1; apart < job.block; apart *= 2) {
      meet_block();
      for (uint32_t pair = thread_index(); pair < job.block / 2; pair += kThreads) {
        float* low = out + 2 * pair - (pair & (apart - 1));
        const float sum = low[0] + low[apart];
        low[apart] = low[0] - low[apart];
        low[0] = sum;
      }
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const RotateInputs& job) {
  launcher.template run<RotateInputsKernel>({job.to.count, job.columns / job.block}, job);
}

}  // namespace lathe::cuda
