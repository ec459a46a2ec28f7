#include "device/cpu/recurrence.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "device/cpu/cache.h"
#include "device/cpu/norm.h"
#include "device/cpu/on_host.h"

namespace lathe {
namespace {

// A task takes this much of a row, so that the threads can share a single one.
constexpr size_t kConvolvedChannels = 1024;

std::vector<StateWalk> walk_state(const State& state, const Places& places, Rows inputs) {
  return static_cast<const CpuCache&>(places.cache).walk(state, places.rows, on_host(inputs));
}

Work work_of_walks(std::span<const StateWalk> walks, const State& state, size_t multiply_adds) {
  Work work{.bytes = static_cast<double>(walks.size() * state.floats * sizeof(float))};
  for (const StateWalk& walk : walks)
    work.float_multiply_adds += static_cast<double>(walk.inputs.size() * multiply_adds);
  return work;
}

// To the channels of `out` from `first` to `end`.
void add_own_taps(const kernels::Kernels& kernels, const ConvolutionShape& shape,
                  std::span<const float> taps, const float* const* inputs, size_t first, size_t end,
                  float* out) {
  for (size_t i = 0; i < taps.size(); ++i) {
    const size_t run = shape.channels * shape.taps / taps.size();
    const size_t from = std::max(first, i / shape.taps * run);
    const size_t to = std::min(end, (i / shape.taps + 1) * run);
    const float* input = inputs[shape.reach() - i % shape.taps * shape.dilation];
    if (from < to) kernels.add_scaled(input + from, taps[i], to - from, out + from);
  }
}

// One value head's way through the steps of one sequence.
class HeadWalk {
 public:
  HeadWalk(const kernels::Kernels& kernels, const DeltaRule& rule, size_t head,
           const StateWalk& walk, HostRows gates)
      : kernels_(kernels), rule_(rule), index_(head), walk_(walk), gates_(gates) {
    const DeltaShape& shape = rule.shape;
    const size_t key_head = shape.sharing == DeltaShape::Sharing::kCyclic
                                ? head % shape.key_heads
                                : head / (shape.value_heads / shape.key_heads);
    const size_t first_decay = head * shape.decays() / shape.value_heads;
    head_ = {.key_size = shape.key_size,
             .value_size = shape.value_size,
             .query = key_head * shape.key_size,
             .key = shape.key_width() + key_head * shape.key_size,
             .value = 2 * shape.key_width() + head * shape.value_size,
             .strength = shape.qkv_width() + head,
             .decay = shape.qkv_width() + shape.value_heads + first_decay,
             .decays_by_channel = shape.decays_by_channel,
             .bias = on_host(rule.bias)[0] + first_decay,
             .rate = on_host(rule.rates)[0][head],
             .decay_bound = shape.decay_bound.value_or(0)};
  }

  void run(Scratch<float>& memory) {
    const size_t floats = rule_.shape.head_floats();
    float* spare =
        memory.reserve(floats + kernels::kMostDeltaSteps * kernels::delta_step_floats(head_));
    scratch_ = spare + floats;
    if (walk_.start == nullptr) std::fill_n(spare, floats, 0);
    state_ = walk_.start == nullptr ? spare : walk_.start + index_ * floats;
    for (const StateWalk::Stop& stop : walk_.stops) {
      float* kept = stop.state + index_ * floats;
      advance(stop.steps, kept);
      if (state_ != kept) std::copy_n(state_, floats, kept);
    }
    advance(walk_.inputs.size(), spare);
  }

 private:
  // Leaves the state in `to`, unless there is no step to take.
  void advance(size_t end, float* to) {
    while (step_ < end) {
      const size_t count = std::min(kernels::kMostDeltaSteps, end - step_);
      kernels_.delta_steps(head_, &walk_.inputs[step_], count,
                           {state_, to, walk_.inputs.size() == 1}, scratch_);
      state_ = to;
      for (size_t i = 0; i < count; ++i, ++step_) {
        if (step_ >= walk_.replayed) put_out(scratch_ + i * kernels::delta_step_floats(head_));
      }
    }
  }

  void put_out(float* results) const {
    float* gate = gates_[walk_.first_row + step_ - walk_.replayed] + index_ * head_.value_size;
    static_cast<const CpuNorm&>(rule_.norm).apply(kernels_, results, results);
    const bool is_silu = rule_.shape.gate == DeltaShape::Gate::kSilu;
    (is_silu ? kernels_.silu_multiply : kernels_.sigmoid_multiply)(gate, results, head_.value_size,
                                                                   gate);
  }

  const kernels::Kernels& kernels_;
  const DeltaRule& rule_;
  size_t index_;
  const StateWalk& walk_;
  HostRows gates_;
  kernels::DeltaHead head_;
  float* scratch_ = nullptr;
  const float* state_ = nullptr;  // after `step_` steps
  size_t step_ = 0;
};

}  // namespace

// The state is the latest inputs, so no row depends on another's result.
void CpuRecurrence::convolve(const ConvolutionShape& shape, Rows weights, const State& state,
                             const Places& places, Rows inputs, Rows out, Rows own_taps) {
  const std::vector<StateWalk> walks = walk_state(state, places, inputs);
  const Profile::Step step(compute_.profile, "convolution",
                           work_of_walks(walks, state, shape.taps * shape.channels));
  struct Target {
    size_t source;  // in `history`
    float* row;
    bool is_copy;
    size_t index = 0;  // of that row in the batch
  };
  std::vector<const float*> history;
  std::vector<Target> targets;
  const float* zeros = zeros_.reserve(shape.channels);
  for (const StateWalk& walk : walks) {
    const size_t first = history.size();
    for (size_t row = 0; row < shape.reach(); ++row)
      history.push_back(walk.start == nullptr ? zeros : walk.start + row * shape.channels);
    history.insert(history.end(), walk.inputs.begin(), walk.inputs.end());
    for (size_t i = walk.replayed; i < walk.inputs.size(); ++i) {
      const size_t row = walk.first_row + i - walk.replayed;
      targets.push_back({first + i, on_host(out)[row], false, row});
    }
    for (const StateWalk::Stop& stop : walk.stops) {
      for (size_t row = 0; row < shape.reach(); ++row)
        targets.push_back({first + stop.steps + row, stop.state + row * shape.channels, true});
    }
  }
  const kernels::Taps taps{on_host(weights).data, weights.stride, shape.taps, shape.dilation,
                           shape.applies_silu};
  const size_t pieces = divide_up(shape.channels, kConvolvedChannels);
  compute_.pool.for_each(targets.size() * pieces, [&](size_t index, size_t /*thread*/) {
    const auto [source, row, is_copy, row_index] = targets[index / pieces];
    const size_t first = index % pieces * kConvolvedChannels;
    const size_t count = std::min(kConvolvedChannels, shape.channels - first);
    if (is_copy) {
      std::copy_n(history[source] + first, count, row + first);
    } else {
      compute_.kernels.convolve(taps, &history[source], first, count, row);
      add_own_taps(compute_.kernels, shape, on_host(own_taps).span(row_index), &history[source],
                   first, first + count, row);
    }
  });
}

void CpuRecurrence::apply_delta_rule(const DeltaRule& rule, const State& state,
                                     const Places& places, Rows inputs, Rows gates) {
  const std::vector<StateWalk> walks = walk_state(state, places, inputs);
  const DeltaShape& shape = rule.shape;
  const Profile::Step step(compute_.profile, "delta rule",
                           work_of_walks(walks, state, 3 * shape.key_size * shape.value_width()));
  // Head by head, so that each thread's home has its share of a long sequence among short ones.
  compute_.pool.for_each(shape.value_heads * walks.size(), [&](size_t index, size_t thread) {
    HeadWalk(compute_.kernels, rule, index / walks.size(), walks[index % walks.size()],
             on_host(gates))
        .run(compute_.thread_scratch[thread]);
  });
}

}  // namespace lathe
