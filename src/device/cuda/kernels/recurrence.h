#pragma once

#include "device/cuda/kernels/common.h"

// Kernels that carry a state along each sequence.
namespace lathe::cuda {

// One walk through one state.
struct Walker : Walk {
  LATHE_ON_CARD Walker(const Walks& of, uint32_t index) : Walk(of.walks[index]), all(of) {}

  // Null for zeros.
  LATHE_ON_CARD const float* start() const { return from == nullptr ? nullptr : from + all.offset; }
  LATHE_ON_CARD const float* input(uint32_t step) const {
    return step < replayed ? from + all.log_offset + step * all.log_stride
                           : row_of(all.inputs, row(step));
  }
  LATHE_ON_CARD uint32_t row(uint32_t step) const { return first_row + step - replayed; }
  LATHE_ON_CARD Stop stop(uint32_t index) const { return all.stops[first_stop + index]; }

  const Walks& all;
};

struct LogDraftsKernel : KernelOf<256> {
  LATHE_ON_CARD static void run(const LogDrafts& job, Shared& /*shared*/) {
    const Walker walk(job.walks, block_x());
    const uint32_t column = block_y() * kThreads + thread_index();
    if (column >= job.walks.inputs.width) return;
    const Stop last = walk.stop(walk.stop_count - 1);
    float* log = last.slot + job.walks.log_offset;
    for (uint32_t step = last.steps; step < walk.steps; ++step, log += job.walks.log_stride)
      log[column] = walk.input(step)[column];
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const LogDrafts& job) {
  launcher.template run<LogDraftsKernel>(
      {job.walks.count, pieces(job.walks.inputs.width, LogDraftsKernel::kThreads)}, job);
}

// The state is the latest inputs, so no step depends on another's result.
struct ConvolveKernel : KernelOf<128> {
  LATHE_ON_CARD static void run(const Convolve& job, Shared& /*shared*/) {
    const Walker walk(job.walks, block_z());
    const uint32_t channels = job.weights.width;
    const uint32_t channel = block_x() * kThreads + thread_index();
    if (channel >= channels) return;
    const uint32_t taps = job.weights.count;
    const uint32_t runs = job.own_taps.width / taps;
    const uint32_t reach = (taps - 1) * job.dilation;
    // The state's rows, and then the steps' inputs.
    const auto history = [&](size_t index) {
      if (index >= reach) return walk.input(index - reach)[channel];
      return walk.from == nullptr ? 0 : walk.start()[index * channels + channel];
    };
    for (uint32_t step = walk.replayed + block_y(); step < walk.steps; step += blocks_y()) {
      float sum = 0;
      for (uint32_t tap = 0; tap < taps; ++tap) {
        float weight = row_of(job.weights, tap)[channel];
        if (runs != 0)
          weight += row_of(job.own_taps,
                           walk.row(step))[(channel * runs / channels + 1) * taps - 1 - tap];
        sum = fmaf(history(step + tap * job.dilation), weight, sum);
      }
      row_of(job.out, walk.row(step))[channel] = job.applies_silu ? silu(sum) : sum;
    }
    for (uint32_t index = block_y(); index < walk.stop_count; index += blocks_y()) {
      const Stop stop = walk.stop(index);
      for (size_t row = 0; row < reach; ++row)
        stop.slot[job.walks.offset + row * channels + channel] = history(stop.steps + row);
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const Convolve& job) {
  launcher.template run<ConvolveKernel>({pieces(job.weights.width, ConvolveKernel::kThreads),
                                         pieces(job.walks.most_steps, 8), job.walks.count},
                                        job);
}

// A warp keeps four rows of one head's state in registers for a whole walk, with `kOwn` channels of
// the key in each lane.
template <uint32_t kOwn>
struct StepDeltaRuleKernel : KernelOf<128> {
  static constexpr uint32_t kValues = 4;
  using State = float[kValues][kOwn];

  struct Head {
    uint32_t index;
    uint32_t first_value;
    uint32_t query, key, value, strength, decay;  // where its own lie in a row of inputs
    const float* bias;
    float rate;
  };

  LATHE_ON_CARD static Head find_head(const StepDeltaRule& job) {
    const uint32_t head = block_y();
    const uint32_t key_head =
        job.is_cyclic ? head % job.key_heads : head / (job.value_heads / job.key_heads);
    const uint32_t key_width = job.key_heads * job.key_size;
    const uint32_t logits = 2 * key_width + job.value_heads * job.value_size;
    const uint32_t first_decay = job.decays_by_channel ? head * job.key_size : head;
    return {head,
            (block_x() * kWarps + warp_index()) * kValues,
            key_head * job.key_size,
            key_width + key_head * job.key_size,
            2 * key_width + head * job.value_size,
            logits + head,
            logits + job.value_heads + first_decay,
            job.bias + first_decay,
            job.rates[head]};
  }

  LATHE_ON_CARD static float decay_of(const StepDeltaRule& job, const Head& head,
                                      const float* inputs, uint32_t channel) {
    const float x = inputs[head.decay + channel] + head.bias[channel];
    if (job.decay_bound < 0) return exponential(job.decay_bound * logistic(-head.rate * x));
    return exponential(head.rate * (greater(x, 0.0F) + log1pf(exponential(-fabsf(x)))));
  }

  // Calls `body(value of the state, its index in a slot)` for each that exists.
  template <class Body>
  LATHE_ON_CARD static void for_state(const StepDeltaRule& job, const Head& head, State& state,
                                      const Body& body) {
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kValues * kOwn; ++i) {
      const uint32_t value = head.first_value + i / kOwn;
      const uint32_t channel = i % kOwn * kWarp + lane_index();
      if (value >= job.value_size || channel >= job.key_size) continue;
      body(state[i / kOwn][i % kOwn],
           job.walks.offset + head.index * job.head_floats + value * job.key_size + channel);
    }
  }

  // All sums of a step cross the lanes together, so key and query are scaled afterwards.
  LATHE_ON_CARD static void step(const StepDeltaRule& job, const Head& head, const float* inputs,
                                 State& state, float* results) {
    constexpr uint32_t kKeys = 2 * kValues, kQueries = kKeys + 1, kOverlap = kKeys + 2;
    float sums[kOverlap + 1] = {};
    float keys[kOwn] = {};
    const float shared_decay = job.decays_by_channel ? 0 : decay_of(job, head, inputs, 0);
    LATHE_UNROLLED
    for (uint32_t i = 0; i < kOwn; ++i) {
      const uint32_t channel = i * kWarp + lane_index();
      if (channel >= job.key_size) break;
      const float query = inputs[head.query + channel];
      const float decay =
          job.decays_by_channel ? decay_of(job, head, inputs, channel) : shared_decay;
      keys[i] = inputs[head.key + channel];
      sums[kKeys] = fmaf(keys[i], keys[i], sums[kKeys]);
      sums[kQueries] = fmaf(query, query, sums[kQueries]);
      sums[kOverlap] = fmaf(query, keys[i], sums[kOverlap]);
      LATHE_UNROLLED
      for (uint32_t value = 0; value < kValues; ++value) {
        state[value][i] *= decay;
        sums[value] = fmaf(state[value][i], keys[i], sums[value]);
        sums[kValues + value] = fmaf(state[value][i], query, sums[kValues + value]);
      }
    }
    fold_lanes(sums, kWarp, Plus());

    constexpr float kLengthEpsilon = 1e-6F;
    const float key_scale = 1 / sqrtf(sums[kKeys] + kLengthEpsilon);
    const float query_scale = 1 / sqrtf((sums[kQueries] + kLengthEpsilon) * job.key_size);
    const float strength = logistic(inputs[head.strength]);
    LATHE_UNROLLED
    for (uint32_t value = 0; value < kValues; ++value) {
      const uint32_t channel = head.first_value + value;
      if (channel >= job.value_size) break;
      const float change =
          (inputs[head.value + channel] - sums[value] * key_scale) * strength * key_scale;
      LATHE_UNROLLED
      for (uint32_t i = 0; i < kOwn; ++i) state[value][i] = fmaf(keys[i], change, state[value][i]);
      if (results == nullptr || lane_index() != 0) continue;
      results[channel] = fmaf(change, sums[kOverlap], sums[kValues + value]) * query_scale;
    }
  }

  LATHE_ON_CARD static void run(const StepDeltaRule& job, Shared& /*shared*/) {
    const Head head = find_head(job);
    if (head.first_value >= job.value_size) return;
    const Walker walk(job.walks, block_z());
    State state = {};
    if (walk.from != nullptr)
      for_state(job, head, state, [&](float& value, size_t at) { value = walk.from[at]; });
    for (uint32_t done = 0, stops = 0;; ++done) {
      for (; stops < walk.stop_count && walk.stop(stops).steps == done; ++stops) {
        float* slot = walk.stop(stops).slot;
        for_state(job, head, state, [&](float& value, size_t at) { slot[at] = value; });
      }
      if (done == walk.steps) return;
      step(job, head, walk.input(done), state,
           done < walk.replayed
               ? nullptr
               : row_of(job.results, walk.row(done)) + head.index * job.value_size);
    }
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const StepDeltaRule& job) {
  using Usual = StepDeltaRuleKernel<4>;
  const Grid grid{pieces(job.value_size, Usual::kWarps * Usual::kValues), job.value_heads,
                  job.walks.count};
  if (job.key_size <= 4 * kWarp) return launcher.template run<Usual>(grid, job);
  launcher.template run<StepDeltaRuleKernel<kMaxHeadSize / kWarp>>(grid, job);
}

// A block for each group that ends, and then one for each walk's states. A state has the inputs of
// the incomplete group in their order, and then zeros.
struct PoolKeysKernel : KernelOf<128> {
  LATHE_ON_CARD static uint32_t held_at(const PoolKeys& job, uint32_t end) {
    return job.overlap + end % job.group;
  }

  LATHE_ON_CARD static float input_at(const PoolKeys& job, const Walker& walk, uint32_t position,
                                      uint32_t column) {
    if (position >= walk.first_position) return walk.input(position - walk.first_position)[column];
    if (walk.from == nullptr) return 0;
    const uint32_t index = position + held_at(job, walk.first_position) - walk.first_position;
    return walk.start()[index * job.walks.inputs.width + column];
  }

  // Of the group whose last position is the one before `end`.
  LATHE_ON_CARD static float pooled(const PoolKeys& job, const Walker& walk, uint32_t end,
                                    uint32_t channel) {
    const uint32_t first = end - lesser(end, job.overlap + job.group);
    const auto column = [&](uint32_t at) {
      return job.overlap != 0 && at >= end - job.group ? job.out.width + channel : channel;
    };
    const auto logit = [&](uint32_t at) {
      if (job.biases.data == nullptr) return 0.0F;
      return input_at(job, walk, at, job.biases.width + column(at)) +
             row_of(job.biases, at % job.group)[column(at)];
    };
    float peak = kNever;
    for (uint32_t at = first; at < end; ++at) peak = fmaxf(peak, logit(at));
    float total = 0;
    float sum = 0;
    for (uint32_t at = first; at < end; ++at) {
      const float weight = exponential(logit(at) - peak);
      total += weight;
      sum += weight * input_at(job, walk, at, column(at));
    }
    return sum / total;
  }

  // One of the inputs that each state has room for.
  LATHE_ON_CARD static void write_states(const PoolKeys& job, const Walker& walk, uint32_t input) {
    const uint32_t width = job.walks.inputs.width;
    for (uint32_t index = 0; index < walk.stop_count; ++index) {
      const Stop stop = walk.stop(index);
      const uint32_t end = walk.first_position + stop.steps;
      const uint32_t held = held_at(job, end);
      const bool is_held = input < held && end + input >= held;
      for (uint32_t i = thread_index(); i < width; i += kThreads) {
        stop.slot[job.walks.offset + size_t{input} * width + i] =
            is_held ? input_at(job, walk, end + input - held, i) : 0;
      }
    }
  }

  LATHE_ON_CARD static void run(const PoolKeys& job, Shared& /*shared*/) {
    if (block_x() >= job.out.count) {
      const uint32_t task = block_x() - job.out.count;
      return write_states(job, {job.walks, task % job.walks.count}, task / job.walks.count);
    }
    const GroupEnd end = job.ends[block_x()];
    const Walker walk(job.walks, end.walk);
    const uint32_t past = walk.first_position + end.step + 1;
    for (uint32_t channel = thread_index(); channel < job.out.width; channel += kThreads)
      row_of(job.out, block_x())[channel] = pooled(job, walk, past, channel);
  }
};

template <class Launcher>
void launch(const Launcher& launcher, const PoolKeys& job) {
  const uint32_t inputs = job.overlap + job.group - 1;
  launcher.template run<PoolKeysKernel>({job.out.count + job.walks.count * inputs}, job);
}

}  // namespace lathe::cuda
