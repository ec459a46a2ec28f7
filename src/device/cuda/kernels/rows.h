#pragma once

#include "device/cuda/kernels/common.h"

// Kernels that work on each row alone.
namespace lathe::cuda {

struct TransformKernel : KernelOf<256> {
  LATHE_ON_CARD static float changed(const Transform& job, float x, float other, float third) {
    // clang-format off
    switch (job.formula) {
      case Formula::kClear: return 0;
      case Formula::kCopy: return other;
      case Formula::kAdd: return x + other;
      case Formula::kMultiply: return x * other;
      case Formula::kGeluTanh: return gelu_tanh(x);
      case Formula::kGeluExact: return x * ((1 + erff(x * 0.707106781F)) / 2);
      case Formula::kSoftCap: return soft_cap(x, job.constant);
      case Formula::kClamp: return fminf(fmaxf(other, job.constant), job.most);
      case Formula::kSiluOfScaled: return silu(x * job.constant);
      case Formula::kShareOfScaled: return 2 * logistic(x * job.constant);
      case Formula::kTimesSigmoid: return x * logistic(other);
      case Formula::kSiluTimes: return silu(x) * other;
      case Formula::kSigmoidTimes: return logistic(x) * other;
      case Formula::kBlend: break;
    }
    // clang-format on
    return logistic(other) * x + (1 - logistic(other)) * third;
  }

  LATHE_ON_CARD static void run(const Transform& job, Shared& /*shared*/) {
    const uint32_t row = block_x();
    const uint32_t column = block_y() * kThreads + thread_index();
    if (column >= job.rows.width) return;
    const auto value_of = [&](const View& rows) {
      return rows.data == nullptr ? 0 : row_of(rows, row)[column / (job.rows.width / rows.width)];
    };
    float& x = row_of(job.rows, row)[column];
    x = changed(job, x, value_of(job.other), value_of(job.third));
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const Transform& job) {
  launcher.template run<TransformKernel>(
      {job.rows.count, pieces(job.rows.width, TransformKernel::kThreads)}, job);
}

// A thread keeps to one column, so a move sees all those before it.
struct MoveRowsKernel : KernelOf<128> {
  LATHE_ON_CARD static void run(const MoveRows& job, Shared& /*shared*/) {
    const uint32_t column = block_x() * kThreads + thread_index();
    if (column >= job.from.width) return;
    for (uint32_t i = block_y(); i < job.count; i += blocks_y()) {
      const Move move = job.moves[i];
      const float value = row_of(job.from, move.from)[column];
      float& out = row_of(job.to, move.to)[column];
      out = job.adds ? fmaf(value, move.weight, out) : value;
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const MoveRows& job) {
  launcher.template run<MoveRowsKernel>({pieces(job.from.width, MoveRowsKernel::kThreads),
                                         lesser(job.count, job.in_any_order ? Grid::kMostYz : 1)},
                                        job);
}

// A row's norm has one team wherever it is computed, and so the same bits.
constexpr uint32_t kNormThreads = 256;

struct NormalizeKernel : KernelOf<kNormThreads> {
  using Shared = BlockTeam<kThreads>;

  LATHE_ON_CARD static void run(const Normalize& job, Shared& team) {
    Gain norm = job.norm;
    norm.gain += block_y() * job.gain_stride;
    const float* values = row_of(job.from, block_x()) + block_y() * norm.size;
    float* out = row_of(job.to, block_x()) + block_y() * norm.size;
    const Normaliser normalised(team, norm, values);
    for (uint32_t i = thread_index(); i < norm.size; i += kThreads)
      out[i] = normalised(values[i], i);
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const Normalize& job) {
  launcher.template run<NormalizeKernel>({job.to.count, job.slices}, job);
}

struct GateRowsKernel : KernelOf<kWarp> {
  LATHE_ON_CARD static void run(const GateRows& job, Shared& /*shared*/) {
    WarpTeam team;
    const float sum = dot_product(team, row_of(job.rows, block_x()), job.weights, job.rows.width);
    if (thread_index() == 0) *row_of(job.out, block_x()) = logistic(sum + job.bias);
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const GateRows& job) {
  launcher.template run<GateRowsKernel>({job.rows.count}, job);
}

// A warp for each head.
struct LimitHeadsKernel : KernelOf<kWarp> {
  LATHE_ON_CARD static void run(const LimitHeads& job, Shared& /*shared*/) {
    float* head = row_of(job.rows, block_x()) + block_y() * job.head_size;
    WarpTeam team;
    const float length = sqrtf(dot_product(team, head, head, job.head_size));
    const float factor = lesser(job.limit / (length + job.epsilon), 1.0F);
    for (uint32_t i = lane_index(); i < job.head_size; i += kWarp) head[i] *= factor;
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const LimitHeads& job) {
  launcher.template run<LimitHeadsKernel>({job.rows.count, job.rows.width / job.head_size}, job);
}

struct WriteAnglesKernel : KernelOf<kWarp> {
  LATHE_ON_CARD static void run(const WriteAngles& job, Shared& /*shared*/) {
    const uint32_t pairs = job.out.width / 2;
    float* out = row_of(job.out, block_x());
    for (uint32_t pair = thread_index(); pair < pairs; pair += kThreads) {
      const uint32_t position = job.positions[job.by_pair ? block_x() * pairs + pair : block_x()];
      // Rounded to float, as it was when the model was trained.
      const float angle = static_cast<float>(position) * job.frequencies[pair];
      out[pair] = cosf(angle) * job.magnitude;
      out[pairs + pair] = sinf(angle) * job.magnitude;
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const WriteAngles& job) {
  launcher.template run<WriteAnglesKernel>({job.out.count}, job);
}

// A warp for each head.
struct TurnHeadsKernel : KernelOf<kWarp> {
  struct Shared {
    float turned[kMaxRowWidth];
  };

  LATHE_ON_CARD static void run(const TurnHeads& job, Shared& shared) {
    float* head = row_of(job.rows, block_x()) + block_y() * job.head_size;
    WarpTeam team;
    const Normaliser normalised(team, job.norm, head);
    for (uint32_t i = lane_index(); i < job.norm.size; i += kWarp) head[i] = normalised(head[i], i);
    meet_warp();
    const uint32_t pairs = job.angles.width / 2;
    float* values = head + job.first_channel;
    for (uint32_t pair = lane_index(); pair < pairs; pair += kWarp) {
      const bool parts = job.pairs_neighbours && !job.undoes;
      const bool joins = job.pairs_neighbours && job.undoes;
      const float x = values[parts ? 2 * pair : pair];
      const float y = values[parts ? 2 * pair + 1 : pairs + pair];
      const float* angles = row_of(job.angles, block_x());
      const float sine = job.undoes ? -angles[pairs + pair] : angles[pairs + pair];
      shared.turned[joins ? 2 * pair : pair] = x * angles[pair] - y * sine;
      shared.turned[joins ? 2 * pair + 1 : pairs + pair] = y * angles[pair] + x * sine;
    }
    meet_warp();
    for (uint32_t i = lane_index(); i < 2 * pairs; i += kWarp) values[i] = shared.turned[i];
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const TurnHeads& job) {
  launcher.template run<TurnHeadsKernel>({job.rows.count, job.rows.width / job.head_size}, job);
}

}  // namespace lathe::cuda
