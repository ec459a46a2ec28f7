#include "device/cpu/pooling.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace lathe {
namespace {

// One sequence's inputs by position, as far back as the group in which its walk begins reaches. The
// state has those of any overlap and of an incomplete group in their order, and then zeros.
class PooledInputs {
 public:
  PooledInputs(const Pooling& pooling, const StateWalk& walk, size_t first_row_position,
               const float* zeros)
      : pooling_(pooling), walk_(walk), first_(first_row_position - walk.replayed), zeros_(zeros) {}

  const float* at(size_t position) const {
    if (position >= first_) return walk_.inputs[position - first_];
    if (walk_.start == nullptr) return zeros_;
    return walk_.start + (position + held_at(first_) - first_) * pooling_.width;
  }

  void write_states() const {
    for (const StateWalk::Stop& stop : walk_.stops) {
      const size_t end = first_ + stop.steps;
      const size_t held = held_at(end);
      for (size_t i = 0; i + 1 < pooling_.overlap + pooling_.group; ++i) {
        std::copy_n(i < held && end + i >= held ? at(end - held + i) : zeros_, pooling_.width,
                    stop.state + i * pooling_.width);
      }
    }
  }

 private:
  size_t held_at(size_t end) const { return pooling_.overlap + end % pooling_.group; }

  const Pooling& pooling_;
  const StateWalk& walk_;
  size_t first_;
  const float* zeros_;
};

void average_keys(const kernels::Kernels& kernels, std::span<const float* const> keys,
                  std::span<float> out) {
  std::fill(out.begin(), out.end(), 0);
  for (const float* key : keys) kernels.add_scaled(key, 1.0F / keys.size(), out.size(), out.data());
}

// The first group has nothing to overlap, and those of its `inputs` are null.
void weigh_keys(const Pooling& pooling, std::span<const float* const> inputs,
                std::span<float> out) {
  const size_t first = inputs[0] == nullptr ? pooling.overlap : 0;
  const HostRows biases = pooling.biases;
  for (size_t channel = 0; channel < out.size(); ++channel) {
    const auto column = [&](size_t i) {
      return i < pooling.overlap ? channel : biases.width - out.size() + channel;
    };
    const auto logit = [&](size_t i) {
      return inputs[i][biases.width + column(i)] + biases[i % pooling.group][column(i)];
    };
    float peak = logit(first);
    for (size_t i = first + 1; i < inputs.size(); ++i) peak = std::max(peak, logit(i));
    float total = 0;
    float sum = 0;
    for (size_t i = first; i < inputs.size(); ++i) {
      const float weight = std::exp(logit(i) - peak);
      total += weight;
      sum += weight * inputs[i][column(i)];
    }
    out[channel] = sum / total;
  }
}

}  // namespace

void pool_keys(Compute& compute, const Pooling& pooling, std::span<const StateWalk> walks,
               std::span<const Row> rows, HostRows out) {
  const Profile::Step step(compute.profile, "index", {});
  const std::vector<float> zeros(pooling.width);
  const size_t reach = pooling.overlap + pooling.group;
  std::vector<const float*> members;  // of each group in turn
  for (const StateWalk& walk : walks) {
    const PooledInputs inputs(pooling, walk, rows[walk.first_row].position, zeros.data());
    inputs.write_states();
    // A group that ends in a replayed step was stored when that step was a draft.
    for (const Row& row : rows.subspan(walk.first_row, walk.inputs.size() - walk.replayed)) {
      const size_t end = row.position + 1;
      if (end % pooling.group != 0) continue;
      for (size_t back = reach; back > 0; --back)
        members.push_back(back <= end ? inputs.at(end - back) : nullptr);
    }
  }
  compute.pool.for_each(out.count, [&](size_t index, size_t /*thread*/) {
    const auto group = std::span(members).subspan(index * reach, reach);
    if (pooling.biases.count == 0) return average_keys(compute.kernels, group, out.span(index));
    weigh_keys(pooling, group, out.span(index));
  });
}

}  // namespace lathe
