#include "engine/sampling/mirostat.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/sampling/truncation.h"

namespace lathe {

std::vector<Candidate> Mirostat::truncate(const kernels::Kernels& kernels,
                                          std::span<const float> logits, float peak,
                                          float temperature) const {
  if (options_.version == 1) return likeliest(logits, count_within_bound(logits, temperature));
  thread_local std::vector<float> scaled;
  scaled.resize(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) scaled[i] = (logits[i] - peak) / temperature;
  const double least =
      kernels.log_sum_exp(scaled.data(), scaled.size()) - bound_ * std::numbers::ln2;
  if (least > 0) return likeliest(logits, 1);
  return logits_from(logits, static_cast<float>(peak + temperature * least));
}

// Fits Zipf's law to the likeliest tokens by least squares, and solves it for the bound.
size_t Mirostat::count_within_bound(std::span<const float> logits, float temperature) const {
  constexpr size_t kFittedTokens = 100;
  const std::vector<Candidate> top = likeliest(logits, std::min(kFittedTokens, logits.size()));
  double products = 0;
  double squares = 0;
  for (size_t rank = 1; rank < top.size() && top[rank].logit > -HUGE_VALF; ++rank) {
    const double step = std::log1p(1.0 / rank);
    products += step * (top[rank - 1].logit - top[rank].logit) / temperature;
    squares += step * step;
  }
  if (squares == 0) return 1;
  const double exponent = products / squares;
  const double excess = exponent - 1;
  const auto size = static_cast<double>(logits.size());
  const double scale =
      excess == 0 ? 1 / std::log(size) : excess / -std::expm1(-excess * std::log(size));
  const double count = std::exp((std::log(scale) + bound_ * std::numbers::ln2) / exponent);
  return count >= 1 ? static_cast<size_t>(std::min(count, size)) : 1;
}

void Mirostat::learn(float logprob) {
  bound_ -= options_.eta * (-logprob / std::numbers::ln2 - options_.tau);
}

}  // namespace lathe
