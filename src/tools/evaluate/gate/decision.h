#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/evaluate/gate/findings.h"

namespace lathe::gate {

enum class Outcome {
  kPassed,
  kFailed,
  kUndecided,   // the figure is within the limit, but not all of its interval
  kNoEvidence,  // within the limit, as a model that cannot do the task would be
  kNotRun,
  kInapplicable,
  kNoLimit,
};
enum class Verdict { kAccept, kUndecided, kReject };

std::string_view outcome_name(Outcome outcome);
std::string_view verdict_name(Verdict verdict);

// A finding held against its limit.
struct Check {
  static constexpr size_t kLargestSample = Task::kMaxItems;

  const Rule* rule = nullptr;
  Finding finding;
  std::optional<double> limit;
  Outcome outcome = Outcome::kNoLimit;
  // If undecided, the size of a sample like this one whose interval would lie on one side of the
  // limit. Nothing if even the largest would not do.
  std::optional<size_t> needed = {};

  // "max_accuracy_drop (arithmetic)"
  std::string name() const;
  // "accuracy lost on arithmetic"
  std::string title() const;
  // "about 700 items, not 30"; empty if the check is settled.
  std::string need() const;
  bool is_on_quality() const {
    return rule->source == Source::kText || rule->source == Source::kTask;
  }
  bool rejects() const { return outcome == Outcome::kFailed || outcome == Outcome::kNotRun; }
  bool is_open() const { return outcome == Outcome::kUndecided || outcome == Outcome::kNoEvidence; }
};

struct Decision {
  std::vector<Check> checks;
  Verdict verdict = Verdict::kReject;

  // One line that names the limits that decided.
  std::string summary() const;
};

// A default limit holds wherever its metric applies. A limit that the policy writes holds always,
// so it rejects if it cannot be checked. A candidate that breaks no limit is accepted if one limit
// on text or tasks holds a whole interval, or the figure if the policy decides on estimates.
Decision decide(const std::vector<Finding>& findings, const Policy& policy);

}  // namespace lathe::gate
