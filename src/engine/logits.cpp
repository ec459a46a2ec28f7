#include "engine/logits.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace lathe {

std::vector<Candidate> likeliest(std::span<const float> logits, size_t count) {
  count = std::min(count, logits.size());
  if (count == 0) return {};
  // A heap with the least likely on top. Few tokens pass its bar, so the scan is nearly all.
  std::vector<Candidate> best(count);
  for (size_t i = 0; i < count; ++i) best[i] = {static_cast<Token>(i), logits[i]};
  std::make_heap(best.begin(), best.end(), likelier);
  float bar = best.front().logit;
  for (size_t i = count; i < logits.size(); ++i) {
    if (logits[i] <= bar) continue;
    std::pop_heap(best.begin(), best.end(), likelier);
    best.back() = {static_cast<Token>(i), logits[i]};
    std::push_heap(best.begin(), best.end(), likelier);
    bar = best.front().logit;
  }
  std::sort_heap(best.begin(), best.end(), likelier);
  return best;
}

void require_finite_result(float value) {
  if (std::isfinite(value)) return;
  fail("the model computed NaN or infinity, so its weights are damaged; fetch or convert it again");
}

float log_normalizer(const kernels::Kernels& kernels, std::span<const float> logits) {
  const float normalizer = kernels.log_sum_exp(logits.data(), logits.size());
  require_finite_result(normalizer);
  return normalizer;
}

TokenScore score_token(std::span<const float> logits, float normalizer, Token token,
                       size_t alternatives) {
  TokenScore score{{token, logits[token] - normalizer}, {}};
  for (const Candidate& candidate : likeliest(logits, alternatives)) {
    score.top.push_back({candidate.token, candidate.logit - normalizer});
  }
  return score;
}

}  // namespace lathe
