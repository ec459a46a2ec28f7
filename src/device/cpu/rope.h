#pragma once

#include <array>
#include <cmath>
#include <span>

#include "device/cpu/norm.h"

// One row's part of `Device::rope_angles` and `Device::rotate`.
namespace lathe {

inline void write_angles(std::span<const float> frequencies, float magnitude,
                         std::span<const uint32_t> positions, float* out) {
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const uint32_t position = positions[positions.size() == 1 ? 0 : pair];
    // Rounded to float, as it was when the model was trained.
    const float angle = static_cast<float>(position) * frequencies[pair];
    out[pair] = std::cos(angle) * magnitude;
    out[frequencies.size() + pair] = std::sin(angle) * magnitude;
  }
}

inline void part_neighbours(float* values, size_t pairs) {
  std::array<float, kMaxRowWidth / 2> seconds;
  for (size_t pair = 0; pair < pairs; ++pair) {
    seconds[pair] = values[2 * pair + 1];
    values[pair] = values[2 * pair];
  }
  std::copy_n(seconds.begin(), pairs, values + pairs);
}

inline void turn_back(const float* angles, size_t pairs, bool joins_neighbours, float* values) {
  std::array<float, kMaxRowWidth> turned;
  std::copy_n(values, 2 * pairs, turned.begin());
  for (size_t pair = 0; pair < pairs; ++pair) {
    const float x = turned[pair];
    const float y = turned[pairs + pair];
    values[joins_neighbours ? 2 * pair : pair] = x * angles[pair] + y * angles[pairs + pair];
    values[joins_neighbours ? 2 * pair + 1 : pairs + pair] =
        y * angles[pair] - x * angles[pairs + pair];
  }
}

inline void rotate_heads(const kernels::Kernels& kernels, const HeadTurn& turn,
                         std::span<const float> angles, std::span<float> heads) {
  const size_t pairs = angles.size() / 2;
  for (size_t offset = 0; offset < heads.size(); offset += turn.head_size) {
    float* head = &heads[offset];
    if (turn.norm != nullptr) static_cast<const CpuNorm*>(turn.norm)->apply(kernels, head, head);
    if (turn.undoes) {
      turn_back(angles.data(), pairs, turn.pairs_neighbours, head + turn.first_channel);
      continue;
    }
    if (turn.pairs_neighbours) part_neighbours(head + turn.first_channel, pairs);
    kernels.rotate(head + turn.first_channel, angles.data(), angles.data() + pairs, pairs);
  }
}

}  // namespace lathe
