#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "layers/compute.h"
#include "layers/pass.h"
#include "layers/rows.h"

namespace lathe {

struct RopeSettings {
  enum class Scaling { kNone, kLinear, kYarn };

  size_t head_size = 0;
  double base = 10000;
  // If not empty, a divisor for each frequency. Llama 3's scaling comes down to these.
  std::vector<float> divisors;
  Scaling scaling = Scaling::kNone;
  double factor = 1;
  double magnitude = 1;  // multiplies queries and keys

  // YaRN blends between frequencies that turn this often within the original context.
  size_t original_context = 0;
  double fast_turns = 32;
  double slow_turns = 1;
  bool whole_channels = true;  // the blend starts and ends on a channel
};

std::vector<float> llama3_divisors(const RopeSettings& settings, double factor, double low_turns,
                                   double high_turns, size_t original_context);

// Radians per position, for each pair of channels.
std::vector<float> rope_frequencies(const RopeSettings& settings);

class Rope {
 public:
  explicit Rope(const RopeSettings& settings);

  // For each row, the cosines of its angles and then the sines; valid until the next call.
  Rows angles(Compute& compute, std::span<const Row> rows);

 private:
  std::vector<float> frequencies_;
  float magnitude_;
  Scratch<float> angles_;
};

}  // namespace lathe
