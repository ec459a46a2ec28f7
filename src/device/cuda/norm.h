#pragma once

#include "device/cuda/card.h"

namespace lathe::cuda {

class CardNorm final : public Norm {
 public:
  CardNorm(Card& card, const NormWeights& weights)
      : gain_(card.keep(weights.gains())),
        bias_(card.keep(weights.bias.values())),
        size_(weights.gains().size()),
        epsilon_(weights.epsilon) {}

  // Absent for null.
  static Gain gain_of(const Norm* norm) {
    if (norm == nullptr) return {};
    const auto& own = static_cast<const CardNorm&>(*norm);
    return {contents_of<float>(own.gain_), contents_of<float>(own.bias_), own.size_, own.epsilon_};
  }

 private:
  Memory gain_, bias_;
  uint32_t size_;
  float epsilon_;
};

}  // namespace lathe::cuda
