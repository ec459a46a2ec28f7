#include "engine/drafting/draft_model.h"

#include <algorithm>

#include "engine/drafting/confidence.h"
#include "engine/plan/card_plan.h"

namespace lathe {
namespace {

// Stands in for an image's positions, and for tokens that only the larger model has.
constexpr Token kUnknownToDraft = 0;
// It keeps step with a job and gains this many positions a pass, so catching up stalls no reply.
constexpr size_t kCatchUpRows = 64;

// All of its weights are resident in this process, and the target's plan has counted them.
EngineOptions draft_options(const Plan& target, const EngineOptions& options) {
  EngineOptions own;
  own.threads = target.threads;
  own.isa = options.isa;
  own.context_size = target.context_size;
  own.batch_size = target.batch_size;
  own.parallel = target.parallel;
  own.cache_types = options.cache_types;
  own.cache_bytes = 0;
  own.weights_budget = SIZE_MAX;
  own.lock_memory = options.lock_memory;
  own.available_memory = options.available_memory;
  return own;
}

// Without snapshots, a recurrent one would read every conversation again at each turn.
Plan draft_plan(const Architecture& architecture, const Plan& target,
                const EngineOptions& options) {
  EngineOptions own = draft_options(target, options);
  own.gpu.layers = SIZE_MAX;
  Plan plan =
      target.cards.empty() || !options.gpu.holds_draft
          ? make_plan(architecture, own, target.available_bytes)
          : CardPlanner(architecture, {{target.cards[0].card}}, target.available_bytes).plan(own);
  plan.snapshots = plan.is_recurrent ? kLeastUsualSnapshots : 0;
  return plan;
}

void limit_to(Sequence& sequence, size_t length) { sequence.absent = {{length, SIZE_MAX}}; }

}  // namespace

DraftModel::DraftModel(Resources& resources, const Architecture& architecture, const Runner& target,
                       const EngineOptions& options)
    : runner_(resources, architecture, draft_options(target.plan(), options),
              draft_plan(architecture, target.plan(), options)),
      scheduler_(runner_.plan().limits()),
      guard_(runner_) {}

void DraftModel::forget(uint64_t job) {
  if (const auto follower = followers_.extract(job)) scheduler_.remove(follower.mapped().sequence);
}

void DraftModel::keep_only(std::span<Job* const> running) {
  for (auto next = followers_.begin(); next != followers_.end();) {
    const uint64_t id = (next++)->first;
    if (std::none_of(running.begin(), running.end(),
                     [id](const Job* job) { return job->id() == id; }))
      forget(id);
  }
}

Token DraftModel::own_token(Token token) const {
  return static_cast<size_t>(token) < runner_.dimensions().vocabulary ? token : kUnknownToDraft;
}

// Takes the job's new tokens, and drops wrong guesses.
void DraftModel::follow(const Task& task) {
  const Sequence& original = task.job->sequence();
  const auto [entry, is_new] = followers_.try_emplace(original.id, Follower{{{}, 0}});
  Sequence& sequence = entry->second.sequence;
  if (is_new) {
    sequence.id = original.id;
    sequence.owner = original.owner;
    sequence.reuse_prefix = original.reuse_prefix;
    sequence.boundaries = original.boundaries;
    sequence.likeliest = likeliest_for_guesses(original.likeliest);
    scheduler_.add(sequence);
  }
  while (sequence.committed() < original.committed())
    sequence.commit(own_token(original.tokens()[sequence.committed()]));
  sequence.rewind(sequence.committed());
  const size_t last = sequence.committed() - 1;
  sequence.read_out_from(last);

  const size_t complete = original.frontier().complete();
  const size_t gained =
      complete - std::min(complete, std::exchange(entry->second.job_complete, complete));
  limit_to(sequence, std::min({task.wanted > 0 ? last + 1 : last, complete + 1,
                               sequence.frontier().complete() + gained + kCatchUpRows}));
}

// Returns false if there was no pass to run.
bool DraftModel::run_pass(std::span<const Task> tasks, const Chooser& choose) {
  ScheduledPass next = scheduler_.schedule();
  runner_.copy_pages(std::exchange(next.pass.copies, {}));
  if (next.pass.rows.empty() || !guard_.allows(next, scheduler_.cache())) return false;
  const HostRows logits = runner_.run(next.pass).logits;
  Scheduler::advance(next);
  std::erase_if(next.pass.rows, [](const Row& row) { return row.readout == Readout::kNone; });
  runner_.threads().for_each(logits.count, [&](size_t i, size_t /*thread*/) {
    Sequence& sequence = *next.sequences[next.pass.rows[i].sequence];
    const auto is_its = [&](const Task& task) { return task.job->id() == sequence.id; };
    const size_t task = std::ranges::find_if(tasks, is_its) - tasks.begin();
    if (const std::optional<Token> guess = choose(task, logits.span(i), sequence.tokens())) {
      sequence.guess(sequence.tokens().size(), own_token(*guess));
      limit_to(sequence, sequence.tokens().size());
    }
  });
  return true;
}

size_t DraftModel::run(std::span<const Task> tasks, const Chooser& choose) {
  for (auto& [id, follower] : followers_) limit_to(follower.sequence, 0);
  for (const Task& task : tasks) follow(task);
  size_t passes = 0;
  while (run_pass(tasks, choose)) ++passes;
  return passes;
}

}  // namespace lathe
