#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace lathe {
namespace {

// Longer than sampling takes, so that workers stay awake from one token to the next.
constexpr std::chrono::milliseconds kSpinTime(2);

// Returns whether `done()` came true in time. Yielding between bursts lets a thread with real
// work have the core when there are more threads than cores.
template <class Condition>
bool spin_until(const Condition& done) {
  constexpr int kBurst = 32;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kBurst; ++i) {
      if (done()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : threads_(std::max<size_t>(threads, 1)) {
  try {
    for (size_t thread = 1; thread < threads_; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads ({}); use a smaller -t", threads_, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Loop& loop) {
  if (before_loop) before_loop();
  if (loop.count == 0) return;
  if (loop.count == 1 || threads_ == 1) return loop.call(loop.body, 0, loop.count, 0);
  loop_ = loop;
  unfinished_ = loop.count;
  unclaimed_ = loop.count;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  take_ranges(0);
  while (!spin_until([this] { return unfinished_ == 0; })) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_ranges(size_t thread) {
  // The claim depends on nothing but `left`, so it is valid even if a new loop began meanwhile.
  for (size_t left = unclaimed_; left > 0;) {
    const size_t share = divide_up(left, 2 * threads_);
    if (!unclaimed_.compare_exchange_weak(left, left - share)) continue;
    const size_t begin = loop_.count - left;
    try {
      loop_.call(loop_.body, begin, begin + share, thread);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    unfinished_ -= share;
    left = unclaimed_;
  }
}

void ThreadPool::serve(size_t thread) {
  const auto called = [this] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    if (!spin_until(called)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
    }
    take_ranges(thread);
  }
}

}  // namespace lathe
