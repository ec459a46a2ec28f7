#include "api/open_model.h"

#include <cfenv>
#include <clocale>
#include <utility>

#include "api/options.h"
#include "api/status.h"
#include "base/held_signals.h"
#include "base/progress.h"
#include "flags/value_flags.h"
#include "host/local_models.h"

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace lathe::api {
namespace {

// They read the next requests while the engine runs those before. Any more wait without a thread.
constexpr size_t kSpareThreads = 32;
constexpr size_t kMostFloatsInEvent = size_t{1} << 30;

// A new thread would inherit the program's signals, rounding and locale, and pass the first two on
// to the engine's threads.
template <class Body>
std::thread start_library_thread(Body body) {
  const HeldSignals held;
  return std::thread([body = std::move(body)] {
    std::fesetenv(FE_DFL_ENV);
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    uselocale(plain);
    body();
  });
}

}  // namespace

OpenModel::OpenModel(std::shared_ptr<Host> host, std::string name, std::string options)
    : host_(std::move(host)), most_threads_(kSpareThreads) {
  threads_.reserve(1);
  threads_.push_back(start_library_thread(
      [this, name = std::move(name), options = std::move(options)] { load(name, options); }));
}

void OpenModel::load(std::string name, const std::string& options) {
  std::exception_ptr failure;
  try {
    const ProgressWatch watch([this](const ProgressState& state) {
      if (*is_closed_) throw model_closed();
      const std::lock_guard lock(mutex_);
      progress_ = {{}, state.done, state.total};
      state.label.copy(progress_.stage, sizeof progress_.stage - 1);
    });
    name = full_model_name(name);
    flags_ = read_options(options, name);
    flags_.service.heartbeat = std::chrono::seconds(kMostPositions);
    flags_.service.most_embedding_values = kMostFloatsInEvent;
    models_ = flags_.open(*host_, name);
    served_ = models_->choose("");
    service_.emplace(server::Service{*models_->peek(*served_).engine, served_->service, 0});
  } catch (...) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  has_loaded_ = true;
  failure_ = failure;
  most_threads_ += flags_.engine.parallel;
  loaded_.notify_all();
}

bool OpenModel::wait(int timeout_ms) {
  std::unique_lock lock(mutex_);
  wait_until(loaded_, lock, timeout_ms, [&] { return has_loaded_ || *is_closed_; });
  if (*is_closed_) throw model_closed();
  if (failure_) std::rethrow_exception(failure_);
  return has_loaded_;
}

lathe_progress OpenModel::progress() {
  const std::lock_guard lock(mutex_);
  return progress_;
}

const server::Service& OpenModel::service() {
  wait(LATHE_FOREVER);
  return *service_;
}

const ModelFacts& OpenModel::facts() {
  wait(LATHE_FOREVER);
  return served_->outline.facts;
}

std::shared_ptr<Call> OpenModel::submit(Task task, std::string body) {
  auto call = std::make_shared<Call>(std::move(body), is_closed_);
  const std::lock_guard lock(mutex_);
  if (*is_closed_) throw model_closed();
  if (idle_threads_ <= waiting_.size() && threads_.size() < most_threads_) {
    threads_.reserve(most_threads_);  // a running thread must not be dropped
    threads_.push_back(start_library_thread([this] { keep_answering(); }));
  }
  waiting_.push_back({std::move(task), call});
  has_work_.notify_one();
  return call;
}

// After `close` it still goes through what is waiting, which then fails at once.
void OpenModel::keep_answering() {
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_threads_;
    has_work_.wait(lock, [&] { return !waiting_.empty() || *is_closed_; });
    --idle_threads_;
    if (waiting_.empty()) return;
    const Work work = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    answer(work);
    lock.lock();
  }
}

void OpenModel::answer(const Work& work) {
  try {
    const server::Service& loaded = service();
    server::require_client(*work.call);
    work.task(loaded, *work.call);
    work.call->end(nullptr);
  } catch (...) {
    work.call->end(std::current_exception());
  }
}

void OpenModel::close() {
  std::unique_lock lock(mutex_);
  *is_closed_ = true;
  std::vector<std::thread> threads = std::exchange(threads_, {});
  lock.unlock();
  loaded_.notify_all();
  has_work_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

}  // namespace lathe::api
