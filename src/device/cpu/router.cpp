#include "device/cpu/router.h"

#include <algorithm>
#include <cmath>

#include "device/cpu/largest.h"

namespace lathe {
namespace {

// Takes the experts of all but the best groups out of the choice.
void keep_best_groups(const RouterSettings& settings, std::span<float> ranks) {
  const size_t size = settings.experts / settings.groups;
  std::vector<float> totals(settings.groups);
  for (size_t group = 0; group < settings.groups; ++group) {
    float best = -INFINITY;
    float second = -INFINITY;
    for (const float rank : ranks.subspan(group * size, size)) {
      second = std::max(second, std::min(best, rank));
      best = std::max(best, rank);
    }
    totals[group] = best + second;
  }
  const std::vector<uint32_t> kept = indices_of_largest(totals, settings.chosen_groups);
  for (size_t group = 0; group < settings.groups; ++group) {
    if (!std::binary_search(kept.begin(), kept.end(), group))
      std::fill_n(&ranks[group * size], size, -INFINITY);
  }
}

}  // namespace

Router::Router(Compute& compute, const ExpertWeights& weights, const Placement& placement)
    : settings_(weights.router),
      linear_(compute, {weights.router_matrix, weights.logit_bias}, placement),
      bias_(weights.router_bias.values()) {
  bias_.resize(settings_.experts);
}

// Takes one row's logits, and leaves the weights of the chosen experts in their places.
std::vector<uint32_t> Router::choose(const kernels::Kernels& kernels,
                                     std::span<float> scores) const {
  const bool is_softmax = settings_.gating == RouterSettings::Gating::kSoftmax;
  const float normaliser = is_softmax ? kernels.log_sum_exp(scores.data(), scores.size()) : 0;
  std::vector<float> biased(scores.size());
  for (size_t expert = 0; expert < scores.size(); ++expert) {
    float& score = scores[expert];
    score = is_softmax ? std::exp(score - normaliser) : 1 / (1 + std::exp(-score));
    biased[expert] = score + bias_[expert];
  }
  if (settings_.groups > 1) keep_best_groups(settings_, biased);
  std::vector<uint32_t> chosen = indices_of_largest(biased, settings_.chosen);
  float total = 1e-20F;
  for (const uint32_t expert : chosen) total += scores[expert];
  for (const uint32_t expert : chosen) {
    scores[expert] = scores[expert] / (settings_.normalises ? total : 1) * settings_.scale;
  }
  return chosen;
}

CpuRoutes Router::route(Compute& compute, HostRows inputs) const {
  const Profile::Step step(compute.profile, "router");
  const HostRows scores = reserve_rows(compute.partial_results, inputs.count, settings_.experts);
  project(compute, {inputs}, std::array{CpuProduct{&linear_, scores}});
  std::vector<std::vector<uint32_t>> chosen(inputs.count);
  compute.pool.for_each(inputs.count, [&](size_t row, size_t /*thread*/) {
    chosen[row] = choose(compute.kernels, scores.span(row));
  });

  std::vector<std::vector<CpuRoutes::Visit>> by_expert(settings_.experts);
  for (uint32_t row = 0; row < inputs.count; ++row) {
    for (const uint32_t expert : chosen[row])
      by_expert[expert].push_back({row, scores[row][expert]});
  }
  CpuRoutes routes;
  for (size_t expert = 0; expert < by_expert.size(); ++expert) {
    const std::vector<CpuRoutes::Visit>& visits = by_expert[expert];
    if (visits.empty()) continue;
    routes.groups.push_back({expert, routes.visits.size(), visits.size()});
    routes.visits.insert(routes.visits.end(), visits.begin(), visits.end());
  }
  return routes;
}

}  // namespace lathe
