#pragma once

#include "device/cuda/kernels/common.h"

// Kernels for rows that hold several residual streams.
namespace lathe::cuda {

struct AverageGatedKernel : KernelOf<256> {
  LATHE_ON_CARD static void run(const AverageGated& job, Shared& /*shared*/) {
    const uint32_t column = block_y() * kThreads + thread_index();
    if (column >= job.out.width) return;
    float sum = 0;
    for (uint32_t at = column; at < job.streams.width; at += job.out.width)
      sum += row_of(job.streams, block_x())[at] * logistic(row_of(job.logits, block_x())[at]);
    const uint32_t count = job.streams.width / job.out.width;
    row_of(job.out, block_x())[column] = sum / count;
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const AverageGated& job) {
  launcher.template run<AverageGatedKernel>(
      {job.out.count, pieces(job.out.width, AverageGatedKernel::kThreads)}, job);
}

// A block for each row.
struct MixBalancedKernel : KernelOf<256> {
  struct Shared {
    BlockTeam<kThreads> team;
    float logits[kMostResidualStreams * (kMostResidualStreams + 2)];
  };

  // Divides each line of a square by its sum plus `epsilon`, with a lane for each line.
  LATHE_ON_CARD static void divide_lines(float* square, uint32_t size, bool by_column,
                                         float epsilon) {
    meet_warp();
    if (lane_index() >= size) return;
    const uint32_t along = by_column ? size : 1;
    float* line = square + lane_index() * (by_column ? 1 : size);
    float sum = 0;
    for (uint32_t i = 0; i < size; ++i) sum += line[i * along];
    for (uint32_t i = 0; i < size; ++i) line[i * along] /= sum + epsilon;
  }

  LATHE_ON_CARD static void balance(const MixBalanced& job, float* square, uint32_t size) {
    if (lane_index() < size) {
      float* line = square + lane_index() * size;
      float peak = kNever;
      float sum = 0;
      for (uint32_t i = 0; i < size; ++i) peak = fmaxf(peak, line[i]);
      for (uint32_t i = 0; i < size; ++i) sum += exponential(line[i] - peak);
      for (uint32_t i = 0; i < size; ++i) line[i] = exponential(line[i] - peak) / sum + job.epsilon;
    }
    for (uint32_t round = 0; round < job.rounds; ++round) {
      if (round > 0) divide_lines(square, size, /*by_column=*/false, job.epsilon);
      divide_lines(square, size, /*by_column=*/true, job.epsilon);
    }
  }

  LATHE_ON_CARD static void run(const MixBalanced& job, Shared& shared) {
    const uint32_t count = job.streams.width / job.out.width;
    const float* values = row_of(job.streams, block_x());
    float* logits = row_of(job.logits, block_x());
    const float mean =
        dot_product(shared.team, values, values, job.streams.width) / job.streams.width;
    const float scale = 1 / sqrtf(mean + job.norm_epsilon);
    for (uint32_t i = thread_index(); i < job.logits.width; i += kThreads) {
      const float logit = logits[i] * scale * row_of(job.affine, 0)[i] + row_of(job.affine, 1)[i];
      shared.logits[i] = i < count       ? logistic(logit) + job.epsilon
                         : i < 2 * count ? 2 * logistic(logit)
                                         : logit;
    }
    meet_block();
    if (warp_index() == 0) balance(job, shared.logits + 2 * count, count);
    for (uint32_t column = thread_index(); column < job.out.width; column += kThreads) {
      float sum = 0;
      for (uint32_t stream = 0; stream < count; ++stream)
        sum = fmaf(values[stream * job.out.width + column], shared.logits[stream], sum);
      row_of(job.out, block_x())[column] = sum;
    }
    meet_block();
    for (uint32_t i = count + thread_index(); i < job.logits.width; i += kThreads)
      logits[i] = shared.logits[i];
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const MixBalanced& job) {
  launcher.template run<MixBalancedKernel>({job.streams.count}, job);
}

// A block for each row.
struct MixByQueryKernel : KernelOf<256> {
  struct Shared {
    BlockTeam<kThreads> team;
    float scores[kMostResidualStreams];
  };

  LATHE_ON_CARD static void run(const MixByQuery& job, Shared& shared) {
    const uint32_t width = job.out.width;
    const uint32_t count = job.streams.width / width;
    const float* values = row_of(job.streams, block_x());
    float peak = kNever;
    for (uint32_t i = 0; i < count; ++i) {
      const float score =
          dot_product(shared.team, values + i * width, job.query, width) / sqrtf(width);
      peak = fmaxf(peak, score);
      if (thread_index() == 0) shared.scores[i] = score;
    }
    meet_block();
    for (uint32_t column = thread_index(); column < width; column += kThreads) {
      float sum = 0;
      float total = 0;
      for (uint32_t i = 0; i < count; ++i) {
        const float weight = exponential(shared.scores[i] - peak);
        sum = fmaf(values[i * width + column], weight, sum);
        total += weight;
      }
      row_of(job.out, block_x())[column] = sum / total;
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const MixByQuery& job) {
  launcher.template run<MixByQueryKernel>({job.streams.count}, job);
}

// A thread takes one column through all streams.
struct SpreadOutputKernel : KernelOf<128> {
  struct Shared {
    float before[kMostResidualStreams][kThreads];
  };

  LATHE_ON_CARD static void run(const SpreadOutput& job, Shared& shared) {
    const uint32_t width = job.output.width;
    const uint32_t column = block_y() * kThreads + thread_index();
    if (column >= width) return;
    const uint32_t count = job.streams.width / width;
    float* values = row_of(job.streams, block_x()) + column;
    const float* shares = row_of(job.weights, block_x());
    for (uint32_t from = 0; from < count; ++from)
      shared.before[from][thread_index()] = values[from * width];
    const bool mixes = job.weights.width > count;
    for (uint32_t to = 0; to < count; ++to) {
      float sum = mixes ? 0 : shared.before[to][thread_index()];
      for (uint32_t from = 0; mixes && from < count; ++from)
        sum = fmaf(shared.before[from][thread_index()], shares[count + from * count + to], sum);
      values[to * width] = fmaf(row_of(job.output, block_x())[column], shares[to], sum);
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const SpreadOutput& job) {
  launcher.template run<SpreadOutputKernel>(
      {job.streams.count, pieces(job.output.width, SpreadOutputKernel::kThreads)}, job);
}

// A block for each stream of each row.
struct GateByAgreementKernel : KernelOf<128> {
  using Shared = BlockTeam<kThreads>;

  LATHE_ON_CARD static void run(const GateByAgreement& job, Shared& team) {
    constexpr float kLeastAgreement = 1e-6F;  // as in training, where the root needs a slope
    const uint32_t width = job.values.width;
    float* key = row_of(job.keys, block_x()) + block_y() * width;
    const float* query = row_of(job.queries, block_x()) + block_y() * width;
    const float agreement = dot_product(team, key, query, width) / sqrtf(width);
    const float root = sqrtf(greater(kLeastAgreement, fabsf(agreement)));
    const float gate = logistic(agreement == 0 ? 0 : copysignf(root, agreement));
    for (uint32_t i = thread_index(); i < width; i += kThreads)
      key[i] = row_of(job.values, block_x())[i] * gate;
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const GateByAgreement& job) {
  launcher.template run<GateByAgreementKernel>({job.keys.count, job.keys.width / job.values.width},
                                               job);
}

}  // namespace lathe::cuda
