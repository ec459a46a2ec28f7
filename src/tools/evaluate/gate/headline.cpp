#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "tools/evaluate/gate/report.h"

namespace lathe::gate {
namespace {

const Check* measured_check(const Decision& decision, Metric metric) {
  const auto found = std::ranges::find_if(decision.checks, [metric](const Check& check) {
    return check.finding.metric == metric && check.finding.state == Finding::State::kMeasured;
  });
  return found == decision.checks.end() ? nullptr : &*found;
}

// "4.8%" or "61%"
std::string share_in_words(double share) {
  const double percent = std::abs(100 * share);
  return percent < 10 ? fmt::format("{:.2g}%", percent) : fmt::format("{:.0f}%", percent);
}

std::string size_in_words(double ratio) {
  if (std::abs(ratio - 1) < 0.005) return "the same size";
  return share_in_words(ratio - 1) + (ratio < 1 ? " smaller" : " larger");
}

std::string speed_in_words(const Estimate& ratio) {
  const bool is_unclear = ratio.low <= 1 && 1 <= ratio.high;
  if (is_unclear) return "not clearly faster or slower";
  if (ratio.value >= 1.5) return fmt::format("{:.1f} times as fast", ratio.value);
  return share_in_words(ratio.value - 1) + (ratio.value < 1 ? " slower" : " faster");
}

std::string figure_in_words(const Check& check) {
  const Finding& finding = check.finding;
  const double value = finding.estimate.value;
  if (finding.metric == Metric::kTrainedOnItems) {
    return fmt::format("the training data hold {:.0f} of the items", value);
  }
  if (check.rule->source == Source::kTask) {
    return fmt::format("accuracy on {} goes from {:.1f}% to {:.1f}%", finding.task,
                       100 * (*finding.sides)[kBase], 100 * (*finding.sides)[kCandidate]);
  }
  if (!finding.sides) return check.title() + " is " + format_figure(*check.rule, value);
  const char* verb = finding.metric == Metric::kBitsPerByteRatio ? "are" : "is";
  if (std::abs(value - 1) < 1e-5) return fmt::format("{} {} the same", check.title(), verb);
  return fmt::format("{} {} {} {}", check.title(), verb, share_in_words(value - 1),
                     (value > 1) == check.rule->is_maximum() ? "worse" : "better");
}

std::string check_in_words(const Check& check) {
  if (check.outcome == Outcome::kNotRun) return check.title() + " could not be checked";
  const char* standing = check.outcome == Outcome::kPassed   ? "is within the limit"
                         : check.outcome == Outcome::kFailed ? "is beyond the limit"
                         : check.outcome == Outcome::kUndecided
                             ? "is too close to the limit to tell"
                             : "shows nothing, since guessing could do as well";
  return fmt::format("{}, which {}", figure_in_words(check), standing);
}

// Those that reject, or else the first limit on quality that has the verdict's outcome.
std::vector<const Check*> deciding_checks(const Decision& decision) {
  constexpr size_t kMostNamed = 2;
  std::vector<const Check*> checks;
  for (const Check& check : decision.checks) {
    const bool passed = check.outcome == Outcome::kPassed;
    const bool decides = decision.verdict == Verdict::kReject   ? check.rejects()
                         : decision.verdict == Verdict::kAccept ? passed && check.is_on_quality()
                                                                : check.is_open();
    if (decides) checks.push_back(&check);
  }
  checks.resize(std::min(checks.size(), decision.verdict == Verdict::kReject ? kMostNamed : 1));
  return checks;
}

}  // namespace

std::string headline(const Decision& decision) {
  std::vector<std::string> costs;
  if (const Check* size = measured_check(decision, Metric::kSizeRatio)) {
    costs.push_back(size_in_words(size->finding.estimate.value));
  }
  if (const Check* speed = measured_check(decision, Metric::kDecodeSpeedRatio)) {
    costs.push_back(speed_in_words(speed->finding.estimate));
  }
  std::vector<std::string> clauses;
  if (!costs.empty())
    clauses.push_back(fmt::format("The candidate is {}", fmt::join(costs, " and ")));
  for (const Check* check : deciding_checks(decision)) clauses.push_back(check_in_words(*check));
  if (clauses.size() == (costs.empty() ? 0 : 1))
    clauses.emplace_back("no limit settles its quality");
  return fmt::format("{}{}.", costs.empty() ? "For the candidate, " : "", fmt::join(clauses, "; "));
}

}  // namespace lathe::gate
