#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evaluate/gate/evidence.h"
#include "evaluate/gate/policy.h"

namespace lathe::gate {

// One metric's figure, or the reason why there is none.
struct Finding {
  enum class State {
    kMeasured,
    kNotAsked,      // its evidence was not given
    kInapplicable,  // to these two sides
    kFailed,
  };

  Metric metric = Metric::kAccuracy;
  std::string task;
  State state = State::kMeasured;
  std::string reason;
  Estimate estimate;
  std::optional<Both<double>> sides;  // what the estimate compares
  bool takes_default = true;          // false if another metric's default already covers it
  size_t items = 0;                   // of a task, that count
};

// At least one finding for every metric, and for every task that the trial or the policy names.
std::vector<Finding> summarize(const Trial& trial, const Evidence& evidence, const Policy& policy);

}  // namespace lathe::gate
