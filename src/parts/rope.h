#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "device/device.h"

namespace lathe {

struct RopeSettings {
  enum class Scaling { kNone, kLinear, kYarn };

  size_t channels = 0;  // the leading ones of a head, which it turns
  double base = 10000;
  // If not empty, a divisor for each frequency. Llama 3's scaling comes down to these.
  std::vector<float> divisors = {};
  Scaling scaling = Scaling::kNone;
  double factor = 1;
  double magnitude = 1;  // multiplies queries and keys

  // YaRN blends between frequencies that turn this often within the original context.
  size_t original_context = 0;
  double fast_turns = 32;
  double slow_turns = 1;
  bool whole_channels = true;  // the blend starts and ends on a channel

  // M-RoPE. If not empty, which of its `grid_coordinates` turns each pair.
  std::vector<uint8_t> axes = {};

  bool operator==(const RopeSettings&) const = default;
};

std::vector<float> llama3_divisors(const RopeSettings& settings, double factor, double low_turns,
                                   double high_turns, size_t original_context);

// Radians per position, for each pair of channels.
std::vector<float> rope_frequencies(const RopeSettings& settings);

class Rope {
 public:
  Rope(Device& device, const RopeSettings& settings)
      : settings_(settings), frequencies_(device, rope_frequencies(settings)) {}

  const RopeSettings& settings() const { return settings_; }
  size_t channels() const { return settings_.channels; }
  void write_angles(Device& device, const Pass& pass, std::span<const Row> rows, Rows out) const;

 private:
  RopeSettings settings_;
  Constant frequencies_;
};

}  // namespace lathe
