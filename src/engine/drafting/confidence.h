#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "engine/drafting/hit_rate.h"

namespace lathe {

// To tell how sure a guess is takes a few logits, even where sampling needs only the largest.
inline uint8_t likeliest_for_guesses(uint8_t for_sampling) {
  return for_sampling == 0 ? 0 : std::max<uint8_t>(for_sampling, 8);
}

// How often the guesses of a draft model or a head are right: overall, and by the probability that
// it gave them itself.
class GuessRecord {
 public:
  double chance() const { return overall_.chance(); }
  double chance(double probability) const { return by_probability_[band_of(probability)].chance(); }

  void note(double probability, bool hit) {
    overall_.note(hit);
    by_probability_[band_of(probability)].note(hit);
  }
  void fade(double share) {
    overall_.fade(share);
    for (HitRate& rate : by_probability_) rate.fade(share);
  }

 private:
  static constexpr size_t kBands = 5;

  static size_t band_of(double probability) {
    return std::min(static_cast<size_t>(probability * kBands), kBands - 1);
  }

  HitRate overall_{0.8};
  std::array<HitRate, kBands> by_probability_{HitRate(0.4), HitRate(0.5), HitRate(0.65),
                                              HitRate(0.8), HitRate(0.93)};
};

}  // namespace lathe
