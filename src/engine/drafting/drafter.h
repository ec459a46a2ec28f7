#pragma once

#include <span>

#include "engine/job.h"

namespace lathe {

// Between passes, adds guesses to the replies that have just gained a token.
class Drafter {
 public:
  Drafter(Compute& /*compute*/, const Plan& /*plan*/, const Dimensions& /*dimensions*/,
          const EngineOptions& /*options*/) {}

  // Call before each `Scheduler::plan`, with `Job`s, while the threads are free. It changes only
  // those that have committed a token since the last call.
  void propose(std::span<Sequence* const> /*running*/) {}
  // For each pass that had only replies.
  void note_pass(size_t /*rows*/, double /*seconds*/) {}
  void forget(const Job& /*job*/) {}
};

}  // namespace lathe
