#include "device/cpu/router.h"

#include <algorithm>
#include <cmath>

#include "device/cpu/largest.h"
#include "device/cpu/on_host.h"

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

float score_of_logit(RouterSettings::Gating gating, float logit, float normaliser) {
  if (gating == RouterSettings::Gating::kSoftmax) return std::exp(logit - normaliser);
  if (gating == RouterSettings::Gating::kSigmoid) return sigmoid(logit);
  return std::sqrt(std::max(logit, 0.0F) + std::log1p(std::exp(-std::abs(logit))));
}

}  // namespace

Router::Router(Compute& compute, const ExpertWeights& weights, const Placement& placement)
    : settings_(weights.router),
      linear_(compute, {weights.router_matrix, weights.logit_bias}, placement),
      bias_(weights.router_bias.values()),
      table_(weights) {
  bias_.resize(settings_.experts);
}

// Takes one row's logits, and leaves the weights of the chosen experts in their places. If any
// are `listed`, those are the choice.
std::vector<uint32_t> Router::choose(const kernels::Kernels& kernels, std::span<float> scores,
                                     std::span<const uint32_t> listed) const {
  const bool is_softmax = settings_.gating == RouterSettings::Gating::kSoftmax;
  const float normaliser = is_softmax ? kernels.log_sum_exp(scores.data(), scores.size()) : 0;
  std::vector<float> biased(scores.size());
  for (size_t expert = 0; expert < scores.size(); ++expert) {
    float& score = scores[expert];
    score = score_of_logit(settings_.gating, score, normaliser);
    biased[expert] = score + bias_[expert];
  }
  if (settings_.groups > 1) keep_best_groups(settings_, biased);
  std::vector<uint32_t> chosen = listed.empty() ? indices_of_largest(biased, settings_.chosen)
                                                : std::vector(listed.begin(), listed.end());
  float total = 1e-20F;
  for (const uint32_t expert : chosen) total += scores[expert];
  for (float& score : scores) score = score / (settings_.normalises ? total : 1) * settings_.scale;
  return chosen;
}

CpuRoutes Router::route(Compute& compute, const CpuInput& input, std::span<const Row> rows) const {
  const Profile::Step step(compute.profile, "router");
  const HostRows inputs = input.rows;
  const HostRows scores = reserve_rows(compute.partial_results, inputs.count, settings_.experts);
  project(compute, input, std::array{CpuProduct{&linear_, scores}});
  const std::vector<uint32_t> listed = table_.experts_of(rows);
  const size_t each = listed.empty() ? 0 : settings_.chosen;
  std::vector<std::vector<uint32_t>> chosen(inputs.count);
  compute.pool.for_each(inputs.count, [&](size_t row, size_t /*thread*/) {
    chosen[row] =
        choose(compute.kernels, scores.span(row), std::span(listed).subspan(row * each, each));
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
