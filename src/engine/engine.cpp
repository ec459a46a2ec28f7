#include "engine/engine.h"

#include <algorithm>
#include <list>
#include <thread>

#include "base/log.h"
#include "engine/job.h"
#include "engine/runner.h"
#include "engine/stored_stops.h"
#include "formats/adapter.h"
#include "models/registry.h"
#include "text/chat_template.h"

namespace lathe {
namespace {

// Some fine-tunes name a padding token that has no row. Any other surplus is another model's.
Tokenizer load_tokenizer(const Checkpoint& checkpoint, size_t vocabulary) {
  Tokenizer tokenizer(checkpoint);
  for (size_t token = vocabulary; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(static_cast<Token>(token))) continue;
    fail("{}: the tokenizer has {} tokens but the weights have {}; they are of different models",
         checkpoint.path().string(), tokenizer.size(), vocabulary);
  }
  return tokenizer;
}

std::optional<ChatTemplate> given_template(const std::filesystem::path& file,
                                           const Checkpoint& checkpoint,
                                           const Tokenizer& tokenizer) {
  if (file.empty()) return std::nullopt;
  return ChatTemplate::from_file(file, ChatTemplate::special_tokens(checkpoint, tokenizer));
}

Scheduler::Limits scheduler_limits(const Plan& plan) {
  return {plan.pages, plan.batch_size, plan.max_readouts, plan.parallel, plan.depths.shifted()};
}

}  // namespace

class Engine::Core {
 public:
  Core(const Checkpoint& checkpoint, const Architecture& architecture, const EngineOptions& options)
      : tokenizer(load_tokenizer(checkpoint, architecture.dimensions().vocabulary)),
        stored_stops(read_stored_stops(checkpoint.metadata())),
        chat_template(given_template(options.chat_template_file, checkpoint, tokenizer)),
        runner(architecture, options),
        scheduler_(scheduler_limits(runner.plan())) {
    if (!chat_template) load_template(checkpoint);
    thread_ = std::thread([this] { serve(); });
  }

  ~Core() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    work_arrived_.notify_one();
    thread_.join();
  }

  void submit(Request request, std::shared_ptr<Channel> channel) {
    const std::lock_guard lock(mutex_);
    arrivals_.emplace_back(std::move(request), std::move(channel), tokenizer, runner.plan());
    work_arrived_.notify_one();
  }

  const Tokenizer tokenizer;
  const std::vector<std::string> stored_stops;
  std::optional<ChatTemplate> chat_template;
  Runner runner;
  std::string template_problem =
      "the model has no chat template; use its instruct version, give --chat-template-file, or "
      "send plain text with /v1/completions or `lathe run --raw`";

 private:
  // A model whose template is unusable can still complete plain text.
  void load_template(const Checkpoint& checkpoint) {
    try {
      chat_template = ChatTemplate::load(checkpoint, tokenizer);
    } catch (const Error& error) {
      template_problem = error.what();
      log::warning("chat is unavailable: {}", template_problem);
    }
  }

  void serve() {
    while (take_arrivals()) {
      for (Job& job : jobs_) {
        if (job.cancelled()) job.finish(FinishReason::kCancelled);
      }
      retire_ended();
      if (!jobs_.empty()) step();
      retire_ended();
    }
    for (Job& job : jobs_) job.finish(FinishReason::kCancelled);
  }

  // Sleeps while there is nothing to do. Returns false when the engine is to stop.
  bool take_arrivals() {
    std::unique_lock lock(mutex_);
    work_arrived_.wait(lock, [this] { return stopping_ || !jobs_.empty() || !arrivals_.empty(); });
    for (Job& job : arrivals_) scheduler_.add(job);
    jobs_.splice(jobs_.end(), arrivals_);
    return !stopping_;
  }

  void retire_ended() {
    jobs_.remove_if([this](Job& job) {
      if (job.ended()) scheduler_.remove(job);
      return job.ended();
    });
  }

  void step() {
    try {
      const Scheduler::Step step = scheduler_.plan();
      announce(step);
      const Readouts readouts = runner.run(step.pass);
      Scheduler::advance(step);
      deliver(step, readouts);
    } catch (const std::exception& error) {
      // The pass may have stopped anywhere, so no page can be trusted.
      for (Job& job : jobs_) {
        if (!job.ended()) job.abort(error.what());
      }
      scheduler_ = Scheduler(scheduler_limits(runner.plan()));
      jobs_.clear();
    }
  }

  static void announce(const Scheduler::Step& step) {
    const std::vector<Row>& rows = step.pass.rows;
    const size_t plain_rows = std::count_if(rows.begin(), rows.end(), [&](const Row& row) {
      return row.position < step.sequences[row.sequence]->committed();
    });
    const Job::Clock::time_point now = Job::Clock::now();
    for (Sequence* sequence : step.sequences) {
      static_cast<Job*>(sequence)->note_pass(now, rows.size(), plain_rows);
    }
  }

  // Jobs share nothing, so they sample side by side, and one's failure is its own.
  void deliver(const Scheduler::Step& step, const Readouts& readouts) {
    std::vector<std::vector<std::pair<Row, size_t>>> by_job(step.sequences.size());
    size_t next = 0;
    for (const Row& row : step.pass.rows) {
      if (row.readout != Readout::kNone) by_job[row.sequence].emplace_back(row, next++);
    }
    runner.compute().pool.for_each(by_job.size(), [&](size_t index, size_t /*thread*/) {
      Job& job = *static_cast<Job*>(step.sequences[index]);
      try {
        for (const auto& [row, at] : by_job[index]) {
          job.accept(row, readouts.logits.span(at), readouts.loops[at]);
        }
      } catch (const Error& error) {
        job.abort(error.what());
      }
    });
  }

  // Only the engine's thread touches these two.
  Scheduler scheduler_;
  std::list<Job> jobs_;

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::list<Job> arrivals_;
  bool stopping_ = false;
  std::thread thread_;
};

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options) {
  const Checkpoint checkpoint = with_adapter(Checkpoint(model), options.lora);
  core_ = std::make_unique<Core>(checkpoint, *describe(checkpoint, options.head_type), options);
}

Engine::~Engine() = default;

Generation Engine::submit(Request request) {
  validate(request, vocabulary_size(), context_size());
  request.stop.insert(request.stop.end(), core_->stored_stops.begin(), core_->stored_stops.end());
  auto channel = std::make_shared<Channel>();
  core_->submit(std::move(request), channel);
  return Generation(std::move(channel));
}

const Tokenizer& Engine::tokenizer() const { return core_->tokenizer; }

const ChatTemplate& Engine::chat_template() const {
  if (!core_->chat_template) throw RequestError("messages", core_->template_problem);
  return *core_->chat_template;
}

size_t Engine::context_size() const { return core_->runner.plan().context_size; }
size_t Engine::trained_context_size() const { return core_->runner.dimensions().trained_context; }
size_t Engine::vocabulary_size() const { return core_->runner.dimensions().vocabulary; }

Generation::~Generation() {
  if (channel_) cancel();
}

std::optional<Event> Generation::next(std::chrono::milliseconds timeout) {
  return channel_->receive(timeout);
}

void Generation::cancel() { channel_->cancel(); }

}  // namespace lathe
