#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "engine/jobs/job.h"
#include "engine/run/runner.h"
#include "engine/schedule/scheduler.h"

namespace lathe {

// A pass whose rows are of jobs, from its submission to its results.
struct JobPass {
  // If `stopping` turns true, or most rows are of cancelled jobs, it breaks off after `grace` and
  // returns false: no job has then moved on.
  bool submit(Runner& runner, std::chrono::milliseconds grace,
              const std::function<bool()>& stopping);
  // Hands each job its results. It must be the oldest that is under way. Returns the hidden states.
  HostRows deliver(Runner& runner) const;

  ScheduledPass scheduled;
  std::vector<Job*> jobs;  // by `Row::sequence`
  double seconds = 0;      // that submitting it took
};

}  // namespace lathe
