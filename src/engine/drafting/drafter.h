#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/costs.h"
#include "engine/drafting/draft_model.h"
#include "engine/drafting/head_drafter.h"
#include "engine/drafting/lookup.h"
#include "engine/jobs/job.h"

namespace lathe {

// Between passes, adds guesses to the replies that have just gained a token: from the context or
// from a draft model or prediction head, whichever promises more, and as many as are worth their
// rows.
class Drafter {
 public:
  // Loads the draft model, if the options name one.
  Drafter(Resources& resources, Runner& target, const EngineOptions& options);

  // Call before each `Scheduler::schedule`, while the threads are free. It changes only the jobs
  // that have committed a token since the last call.
  void propose(std::span<Job* const> running, Scheduler& scheduler);
  // Call these two around each pass; see `HeadDrafter`.
  void prepare(ScheduledPass& next) const;
  void follow(const ScheduledPass& done, HostRows hidden_states);
  // For each pass that had only replies.
  void note_pass(size_t rows, double seconds) { costs_.note_pass(rows, seconds); }
  void forget(const Job& job);

 private:
  struct Reply {
    Lookup lookup;
    size_t seen = 0;  // committed tokens
    HitRate model_rate{0.8};
    std::vector<Token> model_guesses;  // of what follows those

    void catch_up(std::span<const Token> committed);
  };

  size_t choose_source(Job& job, size_t company);
  void ask_model(std::vector<DraftModel::Task> tasks, Scheduler& scheduler, size_t company);
  size_t ask_head(std::span<DraftModel::Task> tasks, Scheduler& scheduler);
  void give_up(const Error& error);

  const Plan& plan_;
  size_t longest_;
  size_t shortest_;
  DraftCosts costs_;
  std::optional<DraftModel> model_;  // there is at most one of these two
  std::optional<HeadDrafter> head_;
  std::map<const Job*, Reply> replies_;
};

}  // namespace lathe
