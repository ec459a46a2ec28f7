#include "evaluate/gate/decision.h"

#include <fmt/format.h>

#include <algorithm>

namespace lathe::gate {
namespace {

// Comparisons are written so that NaN fails.
Outcome hold_to_limit(Check& check, bool on_interval) {
  const Estimate& estimate = check.finding.estimate;
  const bool maximum = check.rule->is_maximum();
  double figure = estimate.value;
  if (on_interval && check.rule->sampled) {
    if (!estimate.has_interval()) {
      check.finding.reason = "an interval needs at least two chunks or repetitions";
      return Outcome::kNotRun;
    }
    figure = maximum ? estimate.high : estimate.low;
  }
  const bool within = maximum ? figure <= *check.limit : figure >= *check.limit;
  return within ? Outcome::kPassed : Outcome::kFailed;
}

// Rounding alone can flip a near tie, so a default drop allows one item, if that is at most 5%.
std::optional<double> default_limit_of(const Rule& rule, const Finding& finding) {
  constexpr size_t kFewestToSpareOne = 20;
  if (!finding.takes_default || !rule.default_limit) return {};
  if (finding.items < kFewestToSpareOne) return rule.default_limit;
  return std::max(*rule.default_limit, 1.0 / finding.items);
}

// Nothing if there is nothing to say about the finding.
std::optional<Check> make_check(const Finding& finding, const Policy& policy) {
  const Rule& rule = kRules.at(static_cast<size_t>(finding.metric));
  const std::optional<double>* written = policy.written(finding.metric, finding.task);
  Check check{&rule, finding, default_limit_of(rule, finding)};
  if (written != nullptr) check.limit = *written;

  const bool measured = finding.state == Finding::State::kMeasured;
  if (!check.limit) {
    // These two restate the drop. A measurement that failed is shown even if nothing hangs on it.
    if (rule.metric == Metric::kAccuracyGain || rule.metric == Metric::kAccuracy) return {};
    const bool failed = finding.state == Finding::State::kFailed && rule.default_limit;
    return measured || failed ? std::optional(check) : std::nullopt;
  }
  if (measured) {
    check.outcome = hold_to_limit(check, policy.decide_on_interval);
  } else if (written != nullptr || finding.state == Finding::State::kFailed) {
    check.outcome = Outcome::kNotRun;
  } else if (finding.state == Finding::State::kInapplicable) {
    check.outcome = Outcome::kInapplicable;
  } else {
    return {};
  }
  return check;
}

bool shows_quality(const Check& check) {
  return check.outcome == Outcome::kPassed &&
         (check.rule->source == Source::kText || check.rule->source == Source::kTask);
}

}  // namespace

std::string_view outcome_name(Outcome outcome) {
  constexpr std::array kNames{"passed", "failed", "could not run", "does not apply", "no limit"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string Check::name() const {
  if (finding.task.empty()) return std::string(rule->key);
  return fmt::format("{} ({})", rule->key, finding.task);
}

std::string Decision::verdict() const {
  std::string causes;
  size_t passed = 0;
  for (const Check& check : checks) {
    passed += check.outcome == Outcome::kPassed ? 1 : 0;
    if (!check.rejects()) continue;
    causes += fmt::format("{}{} {}", causes.empty() ? "" : "; ", check.name(),
                          outcome_name(check.outcome));
  }
  if (accepted) return fmt::format("ACCEPT: {0} of {0} limits passed", passed);
  return "REJECT: " + (causes.empty() ? "no limit on text or tasks was checked" : causes);
}

Decision decide(const std::vector<Finding>& findings, const Policy& policy) {
  Decision decision;
  std::vector<Check>& checks = decision.checks;
  for (const Finding& finding : findings) {
    if (std::optional<Check> check = make_check(finding, policy)) checks.push_back(*check);
  }
  decision.accepted = std::any_of(checks.begin(), checks.end(), shows_quality) &&
                      std::none_of(checks.begin(), checks.end(),
                                   [](const Check& check) { return check.rejects(); });
  return decision;
}

}  // namespace lathe::gate
