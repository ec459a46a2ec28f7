#include "engine/sampling/truncation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lathe {
namespace {

void drop_banned(std::vector<Candidate>& candidates) {
  std::erase_if(candidates, [](const Candidate& each) { return each.logit == -HUGE_VALF; });
}

}  // namespace

std::vector<Candidate> logits_from(std::span<const float> logits, float least) {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] >= least) candidates.push_back({static_cast<Token>(i), logits[i]});
  }
  return candidates;
}

float normalizer_of(std::span<const Candidate> candidates) {
  const float peak = std::ranges::min(candidates, likelier).logit;
  double sum = 0;
  for (const Candidate& candidate : candidates) sum += std::exp(candidate.logit - peak);
  return peak + std::log(sum);
}

void keep_nucleus(std::vector<Candidate>& sorted, float normalizer, float top_p) {
  double mass = 0;
  size_t kept = 0;
  do {
    mass += std::exp(sorted[kept++].logit - normalizer);
  } while (kept < sorted.size() && mass < top_p);
  sorted.resize(kept);
}

void keep_typical(std::vector<Candidate>& candidates, float mass) {
  drop_banned(candidates);
  const double normalizer = normalizer_of(candidates);
  const auto surprise = [&](const Candidate& each) { return normalizer - each.logit; };
  double entropy = 0;
  for (const Candidate& each : candidates) entropy += std::exp(-surprise(each)) * surprise(each);

  // These would come last, and hold less than the mass that is left out, so they need no sorting.
  const double most = 1 + std::max(2 * entropy, std::log(candidates.size() / (1.0 - mass)));
  std::erase_if(candidates, [&](const Candidate& each) { return surprise(each) > most; });
  std::ranges::sort(candidates, {}, [&](const Candidate& each) {
    return std::pair(std::abs(surprise(each) - entropy), each.token);
  });
  size_t kept = 0;
  for (double sum = 0; kept < candidates.size() && sum <= mass; ++kept) {
    sum += std::exp(-surprise(candidates[kept]));
  }
  candidates.resize(kept);
  std::ranges::sort(candidates, likelier);
}

void exclude_top_choices(std::vector<Candidate>& candidates, float threshold) {
  drop_banned(candidates);
  const float least = normalizer_of(candidates) + std::log(threshold);
  Candidate last = std::ranges::min(candidates, likelier);
  for (const Candidate& each : candidates) {
    if (each.logit >= least && likelier(last, each)) last = each;
  }
  std::erase_if(candidates, [&](const Candidate& each) { return likelier(each, last); });
}

}  // namespace lathe
