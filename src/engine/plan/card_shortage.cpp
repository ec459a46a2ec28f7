#include "engine/plan/card_shortage.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"

namespace lathe {
namespace {

// A command should not stop working because the driver or a desktop takes a little more than
// before.
constexpr double kLeastKeptContext = 0.75;

const CardShare& fullest_card(const Plan& plan) {
  const auto excess = [](const CardShare& share) {
    return static_cast<double>(share.bytes()) - static_cast<double>(share.card.free_bytes);
  };
  return *std::max_element(
      plan.cards.begin(), plan.cards.end(),
      [&](const CardShare& a, const CardShare& b) { return excess(a) < excess(b); });
}

}  // namespace

std::optional<CardShortage> find_shortage(const CardPlanner& planner, const Plan& plan,
                                          EngineOptions options) {
  if (all_fit(plan.cards)) return std::nullopt;
  const size_t layers = plan.layers.begin;
  options.context_size = plan.context_size;
  options.gpu.layers = layers + 1;
  // The largest number up to `most` with which `change` makes the plan fit, or else 0.
  const auto most_with = [&](size_t most, const auto& change) {
    return largest_passing(0, most, [&](size_t number) {
      EngineOptions changed = options;
      change(changed, number);
      return all_fit(planner.plan(changed).cards);
    });
  };
  const bool fits_in_q8_0 = most_with(1, [](EngineOptions& own, size_t /*number*/) {
                              own.cache_types = {CacheType::kQ8_0, CacheType::kQ8_0};
                            }) != 0;
  const size_t context = kContextStep * most_with(plan.context_size / kContextStep,
                                                  [](EngineOptions& own, size_t steps) {
                                                    own.context_size = steps * kContextStep;
                                                  });
  const size_t with_experts = most_with(layers, [&](EngineOptions& own, size_t count) {
    own.gpu.cpu_expert_layers = layers + 1 - count;
  });
  const size_t fewer =
      most_with(layers, [](EngineOptions& own, size_t count) { own.gpu.layers = count + 1; });

  std::vector<std::string> flags;
  if (fits_in_q8_0) flags.emplace_back("--cache-type-k q8_0 --cache-type-v q8_0");
  if (context > 0) flags.push_back(fmt::format("--ctx-size {}", context));
  if (with_experts > 0) flags.push_back(fmt::format("--n-cpu-moe {}", layers + 1 - with_experts));
  if (fewer > 0) flags.push_back(fmt::format("--n-gpu-layers {}", fewer + 1));
  if (!options.gpu.split.empty()) flags.emplace_back("another --tensor-split");
  const CardShare& fullest = fullest_card(plan);
  CardShortage shortage{
      fmt::format("{} would need {}, but has {} free; {}", fullest.card.name(),
                  format_bytes(fullest.bytes()), format_bytes(fullest.card.free_bytes),
                  flags.empty()
                      ? "lower --ctx-size or --batch-size, free the card, or run without it"
                      : fmt::format("use {}", fmt::join(flags, ", or "))),
      std::nullopt};
  options.context_size = context;
  if (context >= kLeastKeptContext * plan.context_size) shortage.shorter = planner.plan(options);
  return shortage;
}

Plan settle_card_plan(const CardPlanner& planner, const EngineOptions& options) {
  planner.warn_of_overrides(options.gpu);
  Plan plan = planner.plan(options);
  std::optional<CardShortage> shortage = find_shortage(planner, plan, options);
  if (!shortage) return plan;
  if (!shortage->shorter) fail("{}", shortage->message);
  log::warning("the context is cut to {} tokens, because with {} tokens {}",
               shortage->shorter->context_size, plan.context_size, shortage->message);
  return std::move(*shortage->shorter);
}

}  // namespace lathe
