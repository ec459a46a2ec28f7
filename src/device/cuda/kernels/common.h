#pragma once

#include <cmath>

#include "device/cuda/module/operations.h"

namespace lathe::cuda {

constexpr uint32_t kWarp = 32;
constexpr float kNever = -INFINITY;  // the score of a position that is not seen
// Adding this rounds a small float to an integer, which is left in the low bits of the sum.
constexpr float kRoundingBias = 0x1.8p23F;
constexpr uint32_t kRoundingBits = 0x4B400000;

struct Grid {
  static constexpr uint32_t kMostYz = 65535;

  uint32_t x;
  uint32_t y = 1;
  uint32_t z = 1;

  bool is_empty() const { return x == 0 || y == 0 || z == 0; }
};

template <uint32_t kThreadCount, uint32_t kBlockCount = 1>
struct KernelOf {
  static constexpr uint32_t kThreads = kThreadCount;
  static constexpr uint32_t kWarps = kThreads / kWarp;
  static constexpr uint32_t kLeastBlocks = kBlockCount;  // on a multiprocessor; it bounds registers
  struct Shared {};
};

// Loads of 16 bytes.
struct alignas(16) FourWords {
  uint32_t at[4];
};
struct alignas(16) FourFloats {
  float at[4];
};

constexpr uint32_t pieces(uint32_t count, uint32_t size) { return (count + size - 1) / size; }
template <class Value>
constexpr Value lesser(Value a, Value b) {
  return a < b ? a : b;
}
template <class Value>
constexpr Value greater(Value a, Value b) {
  return a > b ? a : b;
}

LATHE_ON_CARD uint32_t lane_index() { return thread_index() % kWarp; }
LATHE_ON_CARD uint32_t warp_index() { return thread_index() / kWarp; }
LATHE_ON_CARD float* row_of(const View& rows, size_t row) { return rows.data + row * rows.stride; }

// These four repeat the CPU's steps, so that an expert has the same bits on either side.
LATHE_ON_CARD float exponential(float x) {
  const float rounded = fmaf(lesser(88.0F, greater(-87.0F, x)), 1.44269504F, kRoundingBias);
  const float power = rounded - kRoundingBias;
  float rest = fmaf(power, -0.693145752F, lesser(88.0F, greater(-87.0F, x)));
  rest = fmaf(power, -1.42860677e-6F, rest);
  const float taylor[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
  float series = 1.F / 5040;
  LATHE_UNROLLED
  for (const float coefficient : taylor) series = fmaf(series, rest, coefficient);
  return x < -87.0F ? 0 : series * float_of_bits((bits_of_float(rounded) + 127) << 23);
}
LATHE_ON_CARD float silu(float x) { return x / (1 + exponential(-x)); }
LATHE_ON_CARD float gelu_tanh(float x) {
  return x / (1 + exponential(-1.59576912F * (x + 0.044715F * x * x * x)));
}
LATHE_ON_CARD float soft_cap(float x, float cap) {
  const float power = exponential(x * (-2 / cap));
  return (1 - power) / (1 + power) * cap;
}

LATHE_ON_CARD float logistic(float x) { return 1 / (1 + exponential(-x)); }

// Gives each run of `lanes` lanes its values' totals. All lanes get the same bits.
template <class Value, uint32_t kCount, class Combine>
LATHE_ON_CARD void fold_lanes(Value (&values)[kCount], uint32_t lanes, const Combine& combine) {
  LATHE_UNROLLED
  for (uint32_t mask = 1; mask < kWarp; mask *= 2) {
    if (mask >= lanes) break;
    Value others[kCount];
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kCount; ++i) others[i] = values[i];
    swap_lanes(others, mask);
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kCount; ++i) values[i] = combine(values[i], others[i]);
  }
}

struct Plus {
  template <class Value>
  LATHE_ON_CARD Value operator()(Value a, Value b) const {
    return a + b;
  }
};
struct Largest {
  LATHE_ON_CARD float operator()(float a, float b) const { return fmaxf(a, b); }
  LATHE_ON_CARD uint32_t operator()(uint32_t a, uint32_t b) const { return greater(a, b); }
};

// A team is the threads that work on one vector together.
struct WarpTeam {
  static constexpr uint32_t kSize = kWarp;
  LATHE_ON_CARD static uint32_t member() { return lane_index(); }

  template <class Value, class Combine>
  LATHE_ON_CARD Value fold(Value own, const Combine& combine) const {
    Value values[] = {own};
    fold_lanes(values, kWarp, combine);
    return values[0];
  }
};

// It lies in shared memory.
template <uint32_t kThreads, class Value = float>
struct BlockTeam {
  static constexpr uint32_t kSize = kThreads;
  LATHE_ON_CARD static uint32_t member() { return thread_index(); }

  template <class Combine>
  LATHE_ON_CARD Value fold(Value own, const Combine& combine) {
    post(WarpTeam().fold(own, combine));
    Value total = of_warp[0];
    for (uint32_t warp = 1; warp < kThreads / kWarp; ++warp) total = combine(total, of_warp[warp]);
    return total;
  }

  // The sum over the threads before this one. `total` gets that over all.
  LATHE_ON_CARD Value sum_before(Value own, Value& total) {
    Value before = 0;
    for (uint32_t mask = 1; mask < kWarp; mask *= 2) {
      Value other[] = {own};
      swap_lanes(other, mask);
      if ((lane_index() & mask) != 0) before += other[0];
      own += other[0];
    }
    post(own);
    total = 0;
    for (uint32_t warp = 0; warp < kThreads / kWarp; ++warp) {
      if (warp < warp_index()) before += of_warp[warp];
      total += of_warp[warp];
    }
    return before;
  }

  LATHE_ON_CARD void post(Value of_own_warp) {
    meet_block();
    if (lane_index() == 0) of_warp[warp_index()] = of_own_warp;
    meet_block();
  }

  Value of_warp[kThreads / kWarp];
};

template <class Team>
LATHE_ON_CARD float dot_product(Team& team, const float* a, const float* b, uint32_t count) {
  float sum = 0;
  for (uint32_t i = Team::member(); i < count; i += Team::kSize) sum = fmaf(a[i], b[i], sum);
  return team.fold(sum, Plus());
}

// A norm, once a team has measured its vector.
struct Normaliser {
  template <class Team>
  LATHE_ON_CARD Normaliser(Team& team, const Gain& of, const float* values) : norm(of) {
    if (norm.gain == nullptr) return;
    const auto size = static_cast<float>(norm.size);
    if (norm.bias != nullptr) {
      for (uint32_t i = Team::member(); i < norm.size; i += Team::kSize) mean += values[i];
      mean = team.fold(mean, Plus()) / size;
    }
    float squares = 0;
    for (uint32_t i = Team::member(); i < norm.size; i += Team::kSize)
      squares = fmaf(values[i] - mean, values[i] - mean, squares);
    scale = 1 / sqrtf(team.fold(squares, Plus()) / size + norm.epsilon);
  }

  // Channels beyond the norm's size stay as they are.
  LATHE_ON_CARD float operator()(float value, uint32_t channel) const {
    if (channel >= norm.size) return value;
    if (norm.bias == nullptr) return value * scale * norm.gain[channel];
    return fmaf((value - mean) * scale, norm.gain[channel], norm.bias[channel]);
  }

  Gain norm;
  float mean = 0;
  float scale = 1;
};

}  // namespace lathe::cuda
