#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/confidence.h"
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
  struct Guess {
    Token token;
    double probability;  // that the draft model gave it
  };
  struct Reply {
    explicit Reply(const GuessRecord& earlier) : record(earlier) {}

    void catch_up(std::span<const Token> committed);

    Lookup lookup;
    size_t seen = 0;  // committed tokens
    GuessRecord record;
    std::vector<Guess> guesses;  // the draft model's, of what follows those
    // While it guesses: what a further row and a further pass must gain, in tokens.
    double row_price = 0;
    double pass_price = 0;
    double all_right = 1;
    size_t kept = 0;  // how many of the guesses are worth their rows
  };

  size_t choose_source(Job& job, size_t company);
  std::optional<Token> add_guess(const DraftModel::Task& task, std::span<const float> logits,
                                 std::span<const Token> history);
  void ask_model(std::vector<DraftModel::Task> tasks, Scheduler& scheduler, size_t company);
  size_t ask_head(std::span<const DraftModel::Task> tasks, Scheduler& scheduler);
  void give_up(const Error& error);

  const Plan& plan_;
  size_t vocabulary_;
  size_t longest_;
  size_t shortest_;
  DraftCosts costs_;
  std::optional<DraftModel> model_;  // there is at most one of these two
  std::optional<HeadDrafter> head_;
  std::map<const Job*, Reply> replies_;
  GuessRecord last_record_;  // a new reply starts from it
};

}  // namespace lathe
