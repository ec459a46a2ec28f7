#include "engine/drafting/drafter.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/units.h"
#include "engine/sampling/logits.h"
#include "models/registry.h"

namespace lathe {
namespace {

// As a share of a one-row pass, until it is measured. A further row mostly picks further experts,
// and where those come from disk, they are all that a pass waits for.
double first_row_cost(const Plan& plan) {
  constexpr double kDenseRowCost = 0.15;
  const Residency& weights = plan.weights;
  const bool reads_disk = weights.read_expert_bytes > 0 && plan.reads_disk();
  const double experts =
      reads_disk ? 1 : static_cast<double>(weights.read_expert_bytes) / weights.read_bytes;
  return kDenseRowCost + (DraftCosts::kDearestShare - kDenseRowCost) * experts;
}

// Chances and costs are estimates, so a draft must promise more than to break even.
constexpr double kLeastDraftGain = 1.05;

// Of a draft model's record, with each token that it sits out, so that it is tried again.
constexpr double kIdleFade = 1.0 / 256;
// And from one reply to the next, which may be of another kind.
constexpr double kFadeBetweenReplies = 0.5;

}  // namespace

Drafter::Drafter(Resources& resources, Runner& target, const EngineOptions& options)
    : plan_(target.plan()),
      vocabulary_(target.dimensions().vocabulary),
      longest_(plan_.drafting == Drafting::kOff
                   ? 0
                   : std::min(options.draft_max, plan_.is_recurrent ? kMostLoggedRows : SIZE_MAX)),
      shortest_(options.draft_min),
      costs_(first_row_cost(plan_),
             static_cast<double>(plan_.draft.read_bytes) / plan_.weights.read_bytes) {
  if (plan_.draft.is_head) head_.emplace(target);
  if (options.draft_model.empty()) return;
  log::info("the draft model adds {} of weights, and {} of KV cache a token",
            format_bytes(plan_.draft.resident_bytes),
            format_bytes(plan_.draft.cache_bytes_per_token));
  const Checkpoint checkpoint(options.draft_model);
  model_.emplace(resources, *describe(checkpoint), target, options);
}

void Drafter::forget(const Job& job) {
  if (const auto reply = replies_.extract(&job)) {
    last_record_ = reply.mapped().record;
    last_record_.fade(kFadeBetweenReplies);
  }
  if (model_) model_->forget(job.id());
  if (head_) head_->forget(job.id());
}

void Drafter::give_up(const Error& error) {
  log::warning("going on without the {}: {}", head_ ? "prediction head" : "draft model",
               error.what());
  model_.reset();
  head_.reset();
}

void Drafter::prepare(ScheduledPass& next) const {
  if (head_) head_->ask_for_states(next);
}

void Drafter::follow(const ScheduledPass& done, HostRows hidden_states) {
  try {
    if (head_) head_->follow(done, hidden_states);
  } catch (const Error& error) {
    give_up(error);
  }
}

void Drafter::Reply::catch_up(std::span<const Token> committed) {
  if (guesses.empty()) record.fade(kIdleFade);
  for (size_t i = 0; i < guesses.size() && seen + i < committed.size(); ++i) {
    const bool hit = guesses[i].token == committed[seen + i];
    record.note(guesses[i].probability, hit);
    if (!hit) break;
  }
  guesses.clear();
  seen = committed.size();
}

// Gives the job a draft from its context, or returns the most guesses that it wants of the draft
// model.
size_t Drafter::choose_source(Job& job, size_t company) {
  Reply& reply = replies_.try_emplace(&job, last_record_).first->second;
  if (job.has_draft() || reply.seen == job.sequence().committed()) return 0;
  const std::span<const Token> text = job.sequence().tokens().first(job.sequence().committed());
  reply.catch_up(text);

  const size_t rows = std::max<size_t>(std::min(plan_.batch_size, plan_.max_readouts) / company, 1);
  const size_t most = std::min({longest_, rows - 1, job.room_for_drafts()});
  const bool always = plan_.drafting == Drafting::kAlways;
  const size_t loops = job.sequence().depth.loops;
  const auto choose = [&](std::span<const double> chances, double token_cost) {
    if (always) return DraftCosts(0, 0).choose(chances, shortest_, company, 0);
    return costs_.choose(chances, shortest_, company, token_cost / loops);
  };
  const Lookup::Guess guess = reply.lookup.guess(text, most);
  const DraftCosts::Choice looked_up = choose(guess.chances, 0);
  const DraftCosts::Choice modelled =
      choose(std::vector(model_ || head_ ? most : 0, reply.record.chance()), costs_.guess());

  // A draft goes through the loops as one block, so it must beat loops that share their passes.
  const size_t overlap = job.overlaps_loops() ? loops : 1;
  const double bar =
      kLeastDraftGain * overlap * costs_.pass(company) / costs_.pass(company * overlap);
  if (std::max(looked_up.gain, modelled.gain) <= (always ? 0 : bar)) return 0;
  if (modelled.gain <= looked_up.gain) {
    job.take_draft(std::span(guess.tokens).first(looked_up.length));
    return 0;
  }
  const double speed = always ? 0 : modelled.gain;
  reply.row_price = speed * (costs_.pass(2 * company) / costs_.pass(company) - 1);
  reply.pass_price = speed * costs_.guess() / static_cast<double>(loops);
  reply.all_right = 1;
  reply.kept = 0;
  return most;
}

// A sure guess lengthens the draft and a doubtful one ends it. Returns the token, if it goes on.
std::optional<Token> Drafter::add_guess(const DraftModel::Task& task, std::span<const float> logits,
                                        std::span<const Token> history) {
  logits = logits.first(std::min(logits.size(), vocabulary_));
  const float normalizer = log_normalizer(*plan_.kernels, logits);
  thread_local std::vector<float> padded;  // fresh memory would cost more than the copy
  if (logits.size() < vocabulary_) {
    padded.assign(logits.begin(), logits.end());
    padded.resize(vocabulary_, -HUGE_VALF);
    logits = padded;
  }
  const std::optional<Token> token = task.job->guess(logits, history);
  if (!token) return std::nullopt;

  Reply& reply = replies_.at(task.job);
  const double probability = std::exp(logits[*token] - normalizer);
  reply.guesses.push_back({*token, probability});
  reply.all_right *= reply.record.chance(probability);
  const size_t made = reply.guesses.size();
  if (made <= shortest_ || reply.all_right >= reply.row_price) reply.kept = made;
  const bool pays = reply.all_right * reply.record.chance() >= reply.row_price + reply.pass_price;
  return made < task.wanted && (pays || made < shortest_) ? token : std::nullopt;
}

size_t Drafter::ask_head(std::span<const DraftModel::Task> tasks, Scheduler& scheduler) {
  std::vector<HeadDrafter::Wish> wishes;
  for (const DraftModel::Task& task : tasks) wishes.push_back({&task.job->sequence(), task.wanted});
  return head_->guess(wishes, scheduler, [&](size_t task, std::span<const float> logits) {
    return add_guess(tasks[task], logits, wishes[task].sequence->tokens());
  });
}

void Drafter::ask_model(std::vector<DraftModel::Task> tasks, Scheduler& scheduler, size_t company) {
  const auto wants_guesses = [](const DraftModel::Task& task) { return task.wanted > 0; };
  std::stable_partition(tasks.begin(), tasks.end(), wants_guesses);
  const auto choose = [&](size_t task, std::span<const float> logits,
                          std::span<const Token> history) {
    return add_guess(tasks[task], logits, history);
  };
  const Instant start = instant_now();
  const size_t passes = head_ ? ask_head(tasks, scheduler) : model_->run(tasks, choose);
  const double seconds = seconds_since(start);
  const auto got_guesses = [&](const DraftModel::Task& task) {
    return wants_guesses(task) && !replies_.at(task.job).guesses.empty();
  };
  if (std::ranges::all_of(tasks, got_guesses)) costs_.note_guess(company, seconds / passes);
  for (const DraftModel::Task& task : tasks) {
    if (!got_guesses(task)) continue;
    const Reply& reply = replies_.at(task.job);
    std::vector<Token> draft;
    for (const Guess& guess : std::span(reply.guesses).first(reply.kept))
      draft.push_back(guess.token);
    if (!draft.empty()) task.job->take_draft(draft);
  }
}

void Drafter::propose(std::span<Job* const> running, Scheduler& scheduler) {
  if (longest_ == 0) return;
  std::vector<DraftModel::Task> tasks;
  for (Job* each : running) {
    Job& job = *each;
    if (job.ended() || job.room_for_drafts() == 0) continue;
    const bool is_replying = job.generated() > 0;
    const size_t wanted = is_replying ? choose_source(job, running.size()) : 0;
    if (wanted > 0 || (model_ && !is_replying)) tasks.push_back({&job, wanted});
  }
  if (tasks.empty()) return;
  if (model_) model_->keep_only(running);
  try {
    ask_model(std::move(tasks), scheduler, running.size());
  } catch (const Error& error) {
    give_up(error);
  }
}

}  // namespace lathe
