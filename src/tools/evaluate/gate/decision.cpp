#include "tools/evaluate/gate/decision.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace lathe::gate {
namespace {

// NaN is within no limit.
bool is_within(const Rule& rule, double figure, double limit) {
  return rule.is_maximum() ? figure <= limit : figure >= limit;
}

Outcome hold_to_limit(Check& check, DecideOn decide_on) {
  const Rule& rule = *check.rule;
  Finding& finding = check.finding;
  const Estimate& estimate = finding.estimate;
  const double worse_end = rule.is_maximum() ? estimate.high : estimate.low;
  const bool on_interval = decide_on == DecideOn::kInterval && rule.sampled;
  if (on_interval && !estimate.has_interval()) {
    finding.reason = "an interval needs at least two chunks or repetitions";
    return Outcome::kNotRun;
  }
  if (!is_within(rule, on_interval ? worse_end : estimate.value, *check.limit)) {
    return Outcome::kFailed;
  }
  if (!finding.no_evidence.empty()) {
    finding.reason = finding.no_evidence + ", so staying within the limit shows nothing";
    return Outcome::kNoEvidence;
  }
  const bool needs_interval = decide_on == DecideOn::kBoth && finding.sample.size > 0;
  return needs_interval && !is_within(rule, worse_end, *check.limit) ? Outcome::kUndecided
                                                                     : Outcome::kPassed;
}

// Rounding alone can flip a near tie, so a default drop allows one item, if that is at most 5%.
std::optional<double> default_limit_of(const Rule& rule, const Finding& finding, size_t size) {
  constexpr size_t kFewestToSpareOne = 20;
  if (!finding.takes_default || !rule.default_limit) return {};
  if (rule.source != Source::kTask || size < kFewestToSpareOne) return rule.default_limit;
  return std::max(*rule.default_limit, 1.0 / size);
}

// The next larger number with two significant digits.
size_t next_round_size(size_t size) {
  size_t step = 1;
  while (size >= 100 * step) step *= 10;
  return (size / step + 1) * step;
}

std::optional<size_t> size_to_settle(const Check& check, bool has_default_limit) {
  const Sample& sample = check.finding.sample;
  if (!check.finding.estimate.has_interval()) return 2;
  for (size_t size = next_round_size(sample.size); size <= Check::kLargestSample;
       size = next_round_size(size)) {
    const Rule& rule = *check.rule;
    const double limit =
        *(has_default_limit ? default_limit_of(rule, check.finding, size) : check.limit);
    const Estimate grown = sample.grown_to(size);
    if (is_within(rule, grown.low, limit) == is_within(rule, grown.high, limit)) return size;
  }
  return {};
}

// Nothing if there is nothing to say about the finding.
std::optional<Check> make_check(const Finding& finding, const Policy& policy) {
  const Rule& rule = kRules.at(static_cast<size_t>(finding.metric));
  const std::optional<double>* written = policy.written(finding.metric, finding.task);
  Check check{&rule, finding, default_limit_of(rule, finding, finding.sample.size)};
  if (written != nullptr) check.limit = *written;

  const bool measured = finding.state == Finding::State::kMeasured;
  if (!check.limit) {
    // These two restate the drop. A measurement that failed is shown even if nothing hangs on it.
    if (rule.metric == Metric::kAccuracyGain || rule.metric == Metric::kAccuracy) return {};
    const bool failed = finding.state == Finding::State::kFailed && rule.default_limit;
    return measured || failed ? std::optional(check) : std::nullopt;
  }
  if (measured) {
    check.outcome = hold_to_limit(check, policy.decide_on);
    if (check.outcome == Outcome::kUndecided)
      check.needed = size_to_settle(check, written == nullptr);
  } else if (written != nullptr || finding.state == Finding::State::kFailed) {
    check.outcome = Outcome::kNotRun;
  } else if (finding.state == Finding::State::kInapplicable) {
    check.outcome = Outcome::kInapplicable;
  } else {
    return {};
  }
  return check;
}

Verdict verdict_on(const std::vector<Check>& checks, DecideOn decide_on) {
  bool checked = false;
  bool shown = false;
  for (const Check& check : checks) {
    if (check.rejects()) return Verdict::kReject;
    if (!check.is_on_quality()) continue;
    const bool passed = check.outcome == Outcome::kPassed;
    checked |= passed || check.is_open();
    shown |= passed && (decide_on != DecideOn::kBoth || check.finding.estimate.has_interval());
  }
  if (shown) return Verdict::kAccept;
  return checked ? Verdict::kUndecided : Verdict::kReject;
}

std::string joined_or(const std::vector<std::string>& parts, std::string_view otherwise) {
  return parts.empty() ? std::string(otherwise) : fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace

std::string_view outcome_name(Outcome outcome) {
  constexpr std::array kNames{"passed",        "failed",         "undecided", "no evidence",
                              "could not run", "does not apply", "no limit"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string_view verdict_name(Verdict verdict) {
  constexpr std::array kNames{"accept", "undecided", "reject"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string Check::name() const {
  if (finding.task.empty()) return std::string(rule->key);
  return fmt::format("{} ({})", rule->key, finding.task);
}

std::string Check::title() const {
  return fmt::format("{}{}{}", rule->title, finding.task.empty() ? "" : " on ", finding.task);
}

std::string Check::need() const {
  if (outcome == Outcome::kNoEvidence) {
    return fmt::format("a task that the {} can do",
                       kSideNames[rule->metric == Metric::kAccuracyDrop ? kBase : kCandidate]);
  }
  if (outcome != Outcome::kUndecided) return "";
  const char* amount = finding.estimate.has_interval() ? "about" : "at least";
  return fmt::format("{} {} {}, not {}", needed ? amount : "more than",
                     needed.value_or(kLargestSample), finding.sample.unit, finding.sample.size);
}

std::string Decision::summary() const {
  std::vector<std::string> causes;
  std::vector<std::string> needs;
  size_t passed = 0;
  size_t open = 0;
  for (const Check& check : checks) {
    passed += check.outcome == Outcome::kPassed ? 1 : 0;
    open += check.is_open() ? 1 : 0;
    if (check.rejects()) {
      causes.push_back(fmt::format("{} {}", check.name(), outcome_name(check.outcome)));
    } else if (check.is_open() && check.is_on_quality()) {
      needs.push_back(fmt::format("{} needs {}", check.name(), check.need()));
    }
  }
  if (verdict == Verdict::kAccept) {
    return fmt::format("ACCEPT: {} of {} limits passed{}", passed, passed + open,
                       open > 0 ? ", and none failed" : "");
  }
  if (verdict == Verdict::kUndecided) {
    return "UNDECIDED: " + joined_or(needs, "it needs a limit on a figure that has an interval");
  }
  return "REJECT: " + joined_or(causes, "no limit on text or tasks was checked");
}

Decision decide(const std::vector<Finding>& findings, const Policy& policy) {
  Decision decision;
  std::vector<Check>& checks = decision.checks;
  for (const Finding& finding : findings) {
    if (std::optional<Check> check = make_check(finding, policy)) checks.push_back(*check);
  }
  decision.verdict = verdict_on(checks, policy.decide_on);
  return decision;
}

}  // namespace lathe::gate
