#include "engine/jobs/worker.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/units.h"
#include "engine/jobs/job_pass.h"
#include "engine/plan/plan.h"

namespace lathe {
namespace {

// With no pass to share time with, chores pause this often to look for new requests.
constexpr double kChoreSliceSeconds = 0.02;
constexpr std::chrono::milliseconds kSavingInterval{2};
// While it waits for later stages, it looks this often for new requests.
constexpr std::chrono::milliseconds kArrivalInterval{5};

}  // namespace

Worker::Worker(Runner& runner, Drafter& drafter, const Tokenizer& tokenizer,
               const vision::Vision* vision, std::unique_ptr<saved::Prefixes> saved,
               const EngineOptions& options)
    : runner_(runner),
      drafter_(drafter),
      tokenizer_(tokenizer),
      vision_(vision),
      options_(options),
      scheduler_(runner.plan().limits()),
      guard_(runner, options.account),
      images_(vision, runner.dimensions().width, options.image_cache_bytes),
      saved_(std::move(saved)),
      thread_([this] { serve(); }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_one();
  thread_.join();
}

std::vector<Generation> Worker::submit(std::vector<Request>&& requests) {
  const Plan& plan = runner_.plan();
  const Dimensions& dimensions = runner_.dimensions();
  std::map<uint64_t, Job> jobs;
  std::vector<Generation> generations;
  for (Request& request : requests) {
    PromptImages images(request, vision_, plan.batch_size);
    const auto channel = std::make_shared<Channel>();
    const uint64_t id = next_id_++;
    jobs.try_emplace(id, id, std::move(request), std::move(images), channel, tokenizer_, plan,
                     dimensions.vocabulary);
    generations.emplace_back(channel);
  }

  const std::lock_guard lock(mutex_);
  if (options_.queue_limit != 0 && unfinished_ >= plan.parallel + options_.queue_limit) {
    fail<QueueFull>("the queue is full ({} waiting); try again later", options_.queue_limit);
  }
  unfinished_ += jobs.size();
  arrivals_.merge(jobs);
  work_arrived_.notify_one();
  return generations;
}

EngineLoad Worker::load(const std::string& owner) const {
  const std::lock_guard lock(mutex_);
  return {running_, unfinished_ - running_,
          cached_tokens_.contains(owner) ? cached_tokens_.at(owner) : 0,
          totals_.contains(owner) ? totals_.at(owner) : Totals()};
}

void Worker::publish_load() {
  const std::lock_guard lock(mutex_);
  running_ = scheduler_.running().size();
  cached_tokens_.clear();
  for (const auto& [owner, tokens] : scheduler_.cache().recorded_tokens_by_owner())
    cached_tokens_[owner_behind(owner)] += tokens;
}

void Worker::count_pass(const JobPass& pass) {
  const std::lock_guard lock(mutex_);
  ++finished_passes_;
  for (const Job* job : pass.jobs) totals_[job->owner()].add_to_pass(finished_passes_);
}

std::vector<Job*> Worker::jobs_of(const std::vector<Sequence*>& sequences) {
  std::vector<Job*> jobs;
  jobs.reserve(sequences.size());
  for (const Sequence* sequence : sequences) jobs.push_back(&job_of(sequence));
  return jobs;
}

void Worker::serve() {
  for (bool more = true; more;) {
    try {
      more = take_arrivals();
      const FairSemaphore::Share turn(runner_.cpu().turns);
      if (!more) abandon_passes();
      for (auto& [id, job] : jobs_) {
        if (!job.ended() && (job.cancelled() || !more)) job.finish(FinishReason::kCancelled);
      }
      retire_ended();
      if (!jobs_.empty()) work();
      retire_ended();
      if (saved_) saved_->save_some(scheduler_.cache());
      if (saved_ && !more) saved_->save_all(scheduler_.cache());
    } catch (const std::exception& error) {
      recover(error.what());
    }
  }
}

void Worker::abandon_passes() {
  passes_.clear();
  scheduler_.recall();
}

// A pass may have stopped anywhere, so no page can be trusted. A job is to blame only if it ran
// alone; several are tried again one by one. If none ran, or the model is lost, none can go on.
void Worker::recover(const std::string& problem) {
  std::vector<Sequence*> suspects = scheduler_.running();
  std::string message = problem;
  try {
    runner_.check_health();
  } catch (const Error& error) {
    suspects.clear();
    message = error.what();
  }
  if (suspects.size() > 1)
    log::warning("a batch failed, so its requests are retried one at a time: {}", message);
  abandon_passes();
  runner_.abandon();
  scheduler_.start_afresh();
  if (saved_) saved_->forget_unsaved();
  for (auto& [id, job] : jobs_) {
    const bool fails = suspects.empty() || suspects == std::vector<Sequence*>{&job.sequence()};
    if (fails && !job.ended()) job.abort(message);
  }
  retire_ended();
}

// Sleeps while there is nothing to do. Returns false when the engine is to stop.
bool Worker::take_arrivals() {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] { return stopping_ || !jobs_.empty() || !arrivals_.empty(); };
  if (saved_ && saved_->has_unsaved()) {
    work_arrived_.wait_for(lock, kSavingInterval, has_work);
  } else {
    work_arrived_.wait(lock, has_work);
  }
  while (!arrivals_.empty()) {
    Job& job = jobs_.insert(arrivals_.extract(arrivals_.begin())).position->second;
    job.images().mark(job.sequence(), images_);
    job.sequence().restoring = saved_ && job.uses_saved_prefixes();
    scheduler_.add(job.sequence());
  }
  return !stopping_;
}

// A caller who sees a request end finds it counted in the load, and its place in the queue free.
void Worker::retire_ended() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = (next++)->second;
    job.sequence().leaving = job.ended();
    if (!job.ended() || job.sequence().frontier().in_flight()) continue;
    if (saved_) saved_->note_end(job, scheduler_);
    scheduler_.remove(job.sequence());
    drafter_.forget(job);
    publish_load();
    {
      const std::lock_guard lock(mutex_);
      --unfinished_;
      totals_[job.owner()].add_request(job.usage());
    }
    job.close();
    jobs_.erase(job.id());
  }
  if (jobs_.empty()) images_.drop_encoding();
}

void Worker::work() {
  double pass_seconds = start_pass();
  pass_seconds += finish_passes();
  const bool did_chores = do_chores(pass_seconds);
  if (pass_seconds == 0 && !did_chores) finish_passes(kArrivalInterval);
}

// Passes and chores get equal time. Returns false if there were none.
bool Worker::do_chores(double pass_seconds) {
  chore_seconds_ =
      pass_seconds > 0 ? std::min(chore_seconds_, 0.0) + pass_seconds : kChoreSliceSeconds;
  bool did_any = false;
  while (chore_seconds_ > 0 && !stopping_) {
    const Instant start = instant_now();
    if (!do_chore()) break;
    did_any = true;
    chore_seconds_ -= seconds_since(start);
  }
  return did_any;
}

// A saved page holds all groups, so it must be saved before a window gives its part away.
void Worker::save_before_windows_pass() {
  if (!saved_ || !scheduler_.may_evict_windows()) return;
  for (Job* job : jobs_of(scheduler_.running())) {
    scheduler_.record(job->sequence());
    saved_->note_progress(*job, scheduler_, /*is_urgent=*/true);
  }
  saved_->save_all(scheduler_.cache());
}

// Returns how long it took, or 0 if none started.
double Worker::start_pass() {
  runner_.check_stages();
  if (passes_.size() == runner_.plan().pipeline.most_passes()) return 0;
  drafter_.propose(jobs_of(scheduler_.running()), scheduler_);
  save_before_windows_pass();
  JobPass next{scheduler_.schedule(pace_.prompt_rows()), {}};
  next.jobs = jobs_of(next.scheduled.sequences);
  publish_load();
  const Instant start = instant_now();
  for (Job* job : jobs_of(scheduler_.running())) {
    job->note_running(start);
    if (saved_) saved_->note_progress(*job, scheduler_, /*is_urgent=*/false);
  }
  Pass& pass = next.scheduled.pass;
  // At once, since chores write to their targets and the guard may free their sources.
  runner_.copy_pages(std::exchange(pass.copies, {}));
  if (pass.rows.empty()) return 0;
  if (!guard_.allows(next.scheduled, scheduler_.cache())) {
    relieve_memory();
    return 0;
  }
  drafter_.prepare(next.scheduled);
  if (!next.submit(runner_, options_.cancelled_pass_grace, [this] { return stopping_.load(); }))
    return 0;
  next.seconds = seconds_since(start);
  return passes_.emplace_back(std::move(next)).seconds;
}

// Finishes those that are back within `patience`, and returns how long that took. A pass costs
// what the stages computed on it; its waits behind other passes say nothing of its rows.
double Worker::finish_passes(std::chrono::milliseconds patience) {
  double own_seconds = 0;
  while (!passes_.empty() && runner_.can_collect(std::exchange(patience, {}))) {
    const Instant start = instant_now();
    const JobPass& oldest = passes_.front();
    drafter_.follow(oldest.scheduled, oldest.deliver(runner_));
    const double finishing = seconds_since(start);
    const double seconds = oldest.seconds + runner_.remote_seconds() + finishing;
    const size_t reply_rows = oldest.scheduled.reply_rows;
    const size_t prompt_rows = oldest.scheduled.pass.rows.size() - reply_rows;
    pace_.note_pass(reply_rows, prompt_rows, seconds);
    if (prompt_rows == 0) drafter_.note_pass(reply_rows, seconds);
    count_pass(oldest);
    own_seconds += finishing;
    passes_.pop_front();
  }
  return own_seconds;
}

// The youngest job waits, and its pages make room for the others. Only one that runs alone fails.
void Worker::relieve_memory() {
  if (options_.account != nullptr && options_.account->makes_room()) return;
  const std::vector<Sequence*>& running = scheduler_.running();
  const auto is_leaving = [](const Sequence* sequence) { return sequence->leaving; };
  if (std::any_of(running.begin(), running.end(), is_leaving)) return;
  if (running.size() > 1) {
    if (!running.back()->frontier().in_flight()) scheduler_.shed_youngest();
    return;
  }
  Job& job = job_of(running.front());
  const std::string state =
      fmt::format(", beside two recurrent states of {} each", format_bytes(runner_.state_bytes()));
  const std::string message = fmt::format(
      "memory ran out after {} tokens of this request, whose KV cache takes {} a token{}; shorten "
      "it, free some "
      "memory, or use --cache-type-k q8_0 --cache-type-v q8_0",
      job.sequence().frontier().complete(), format_bytes(runner_.plan().cache_bytes_per_token),
      runner_.plan().is_recurrent ? state : "");
  log::warning("{}", message);
  job.abort(message);
}

// Returns false if there was none.
bool Worker::do_chore() {
  const size_t rows_ahead = runner_.plan().batch_size * runner_.plan().pipeline.most_passes();
  Job* restoring = nullptr;
  Job* waiting = nullptr;
  const OwnedImage* wanted = nullptr;
  for (Sequence* sequence : scheduler_.running()) {
    Job& job = job_of(sequence);
    if (job.ended() || job.cancelled()) continue;
    if (sequence->restoring) {
      restoring = restoring == nullptr ? &job : restoring;
      continue;
    }
    const OwnedImage* missing = job.images().gather(*sequence, images_, rows_ahead);
    // An encoding that is under way is finished first.
    if (missing != nullptr &&
        (wanted == nullptr || (images_.is_encoding(*missing) && !images_.is_encoding(*wanted)))) {
      wanted = missing;
      waiting = &job;
    }
  }
  if (restoring != nullptr) {
    save_before_windows_pass();
    restoring->sequence().restoring = saved_->restore_some(*restoring, scheduler_, guard_);
  } else if (wanted != nullptr) {
    encode(*waiting, *wanted);
  } else {
    images_.drop_encoding();
  }
  return restoring != nullptr || wanted != nullptr;
}

void Worker::encode(Job& job, const OwnedImage& image) {
  try {
    if (images_.encode(image, runner_.main_device())) job.note_encoded_image();
  } catch (const std::exception& error) {
    job.abort(error.what());
  }
}

}  // namespace lathe
