#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evaluate/gate/findings.h"

namespace lathe::gate {

enum class Outcome { kPassed, kFailed, kNotRun, kInapplicable, kNoLimit };

std::string_view outcome_name(Outcome outcome);

// A finding held against its limit.
struct Check {
  const Rule* rule = nullptr;
  Finding finding;
  std::optional<double> limit;
  Outcome outcome = Outcome::kNoLimit;

  // "max_accuracy_drop (arithmetic)"
  std::string name() const;
  bool rejects() const { return outcome == Outcome::kFailed || outcome == Outcome::kNotRun; }
};

struct Decision {
  std::vector<Check> checks;
  bool accepted = false;

  // One line that names the limits that decided.
  std::string verdict() const;
};

// A default limit holds wherever its metric applies. A limit that the policy writes holds always,
// so it rejects if it cannot be checked. To be accepted, a candidate must break no limit and pass
// at least one on text or tasks.
Decision decide(const std::vector<Finding>& findings, const Policy& policy);

}  // namespace lathe::gate
