#include "parts/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "device/image_spans.h"

namespace lathe {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double plain_frequency(const RopeSettings& settings, size_t pair) {
  return std::pow(settings.base, -2.0 * pair / settings.channels);
}

// How much of a pair's frequency YaRN slows down: none of the fast ones, all of the slow ones.
double yarn_share(const RopeSettings& settings, size_t pair) {
  const auto pair_that_turns = [&](double turns) {
    return settings.channels * std::log(settings.original_context / (turns * kTurn)) /
           (2 * std::log(settings.base));
  };
  double first = pair_that_turns(settings.fast_turns);
  double last = pair_that_turns(settings.slow_turns);
  if (settings.whole_channels) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, settings.channels - 1.0);
  return std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

}  // namespace

std::vector<float> llama3_divisors(const RopeSettings& settings, double factor, double low_turns,
                                   double high_turns, size_t original_context) {
  std::vector<float> divisors(settings.channels / 2);
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    const double turns = original_context * plain_frequency(settings, pair) / kTurn;
    const double kept = turns >= high_turns  ? 1
                        : turns <= low_turns ? 0
                                             : (turns - low_turns) / (high_turns - low_turns);
    divisors[pair] = 1 / ((1 - kept) / factor + kept);
  }
  return divisors;
}

std::vector<float> rope_frequencies(const RopeSettings& settings) {
  std::vector<float> frequencies(settings.channels / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    double slowed = settings.scaling == RopeSettings::Scaling::kLinear ? 1 : 0;
    if (settings.scaling == RopeSettings::Scaling::kYarn) slowed = yarn_share(settings, pair);
    const double divisor = settings.divisors.empty() ? 1 : settings.divisors[pair];
    frequencies[pair] =
        plain_frequency(settings, pair) / divisor * (1 - slowed + slowed / settings.factor);
  }
  return frequencies;
}

void Rope::write_angles(Device& device, const Pass& pass, std::span<const Row> rows,
                        Rows out) const {
  const auto has_images = [](const PassSequence& sequence) { return !sequence.images.empty(); };
  const bool by_pair = !settings_.axes.empty() && std::ranges::any_of(pass.sequences, has_images);
  std::vector<uint32_t> positions;
  positions.reserve(rows.size() * (by_pair ? settings_.axes.size() : 1));
  for (const Row& row : rows) {
    if (by_pair) {
      const auto coordinates = grid_coordinates(pass.sequences[row.sequence].images, row.position);
      for (const uint8_t axis : settings_.axes) positions.push_back(coordinates[axis]);
    } else {
      positions.push_back(row.position);
    }
  }
  device.rope_angles(frequencies_.rows, static_cast<float>(settings_.magnitude), positions, out);
}

}  // namespace lathe
