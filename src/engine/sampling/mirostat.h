#pragma once

#include <span>
#include <vector>

#include "engine/request.h"
#include "engine/sampling/logits.h"

namespace lathe {

// Mirostat (Basu et al., 2021) bounds the surprise of the next token, and moves that bound after
// each. It is the only state of sampling, and follows from the reply's own tokens and logits.
class Mirostat {
 public:
  explicit Mirostat(const MirostatOptions& options) : options_(options), bound_(2 * options.tau) {}

  bool is_on() const { return options_.version != 0; }
  // `peak` is the largest logit, and `temperature` is above 0.
  std::vector<Candidate> truncate(const kernels::Kernels& kernels, std::span<const float> logits,
                                  float peak, float temperature) const;
  // Takes the chosen token's log-probability among those candidates.
  void learn(float logprob);

 private:
  size_t count_within_bound(std::span<const float> logits, float temperature) const;

  MirostatOptions options_;
  double bound_;  // in bits; the paper's mu
};

}  // namespace lathe
