#include "engine/jobs/pooled_states.h"

#include <utility>

#include "engine/sampling/logits.h"

namespace lathe {

void PooledStates::add(std::span<const float> state) {
  for (const float value : state) require_finite_result(value);
  if (pooling_ == StateQuery::Pooling::kFirst && !kept_.vectors.empty()) return;
  if (pooling_ != StateQuery::Pooling::kMean) {
    kept_.vectors.emplace_back(state.begin(), state.end());
    return;
  }
  sums_.resize(state.size());
  for (size_t i = 0; i < state.size(); ++i) sums_[i] += state[i];
  ++count_;
}

Embedded PooledStates::take() {
  if (pooling_ == StateQuery::Pooling::kMean) {
    std::vector<float>& mean = kept_.vectors.emplace_back();
    for (const double sum : sums_) mean.push_back(static_cast<float>(sum / count_));
  }
  return std::move(kept_);
}

}  // namespace lathe
