#include "engine/logits.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace lathe {
namespace {

constexpr size_t kScanBlock = 64;

// A fixed length and no early exit let the compiler use vectors. A NaN is not below anything.
bool all_at_most(const float* block, float bar) {
  int below = 0;
  for (size_t i = 0; i < kScanBlock; ++i) below += block[i] <= bar ? 1 : 0;
  return below == kScanBlock;
}

}  // namespace

std::vector<Candidate> likeliest(std::span<const float> logits, size_t count) {
  count = std::min(count, logits.size());
  if (count == 0) return {};
  const auto candidate = [&](size_t i) {
    if (logits[i] != -HUGE_VALF) require_finite_result(logits[i]);
    return Candidate{static_cast<Token>(i), logits[i]};
  };
  // A heap with the least likely on top. Few tokens pass its bar, so the scan is nearly all.
  std::vector<Candidate> best(count);
  for (size_t i = 0; i < count; ++i) best[i] = candidate(i);
  std::make_heap(best.begin(), best.end(), likelier);
  for (size_t first = count; first < logits.size(); first += kScanBlock) {
    const size_t end = std::min(first + kScanBlock, logits.size());
    if (end - first == kScanBlock && all_at_most(&logits[first], best.front().logit)) continue;
    for (size_t i = first; i < end; ++i) {
      if (logits[i] <= best.front().logit) continue;
      std::pop_heap(best.begin(), best.end(), likelier);
      best.back() = candidate(i);
      std::push_heap(best.begin(), best.end(), likelier);
    }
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
