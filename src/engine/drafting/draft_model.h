#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "engine/jobs/job.h"
#include "engine/run/memory_guard.h"
#include "engine/schedule/scheduler.h"

namespace lathe {

// A small model that reads what the jobs read and guesses how they go on. It has a cache of its own
// and the engine's threads. A job for which it has no room gets no guesses.
class DraftModel {
 public:
  struct Task {
    Job* job;
    size_t wanted;  // the most guesses; with none, it only reads on
  };
  // Gives the token to go on from, for the task of that number. The logits may be more or fewer
  // than the target's. Threads call it side by side.
  using Chooser = std::function<std::optional<Token>(size_t task, std::span<const float> logits,
                                                     std::span<const Token> history)>;

  // `target` runs the model that it guesses for.
  DraftModel(Resources& resources, const Architecture& architecture, const Runner& target,
             const EngineOptions& options);

  // All tasks share each pass. Returns how many passes it took.
  size_t run(std::span<const Task> tasks, const Chooser& choose);
  // What it computed for the job stays cached.
  void forget(uint64_t job);
  // Forgets the jobs that are suspended, whose pages the others may need.
  void keep_only(std::span<Job* const> running);

 private:
  // Position for position, a job's committed tokens, and then guesses.
  struct Follower {
    Sequence sequence;
    size_t job_complete = 0;  // how far the job had come when it was last seen
  };

  Token own_token(Token token) const;
  void follow(const Task& task);
  bool run_pass(std::span<const Task> tasks, const Chooser& choose);

  Runner runner_;
  Scheduler scheduler_;
  MemoryGuard guard_;
  std::map<uint64_t, Follower> followers_;  // by their jobs' ids
};

}  // namespace lathe
