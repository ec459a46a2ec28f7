#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/log.h"

namespace lathe {
namespace {

using SpinClock = std::chrono::steady_clock;
using std::chrono::microseconds;

// The caller waits this long for the last items. After that their thread has probably lost its
// core, and sleeping lets the system give it ours.
constexpr microseconds kCallerSpin(200);
// Longer than sampling takes, so that workers stay awake from one token to the next.
constexpr microseconds kWorkerAwake(2000);
// An idle worker offers its core to others this often.
constexpr microseconds kWorkerSpin(50);
// And so does a busy one, between loops. That is shorter than a time slice, so that it gives way
// while it holds no item, before the system takes the core in the middle of one.
constexpr microseconds kWorkerTurn(1000);

// Returns whether the condition came true in time.
template <class Condition>
bool spin_until(const Condition& holds, microseconds limit) {
  if (holds()) return true;
  const auto deadline = SpinClock::now() + limit;
  do {
    for (int i = 0; i < 16; ++i) {
#ifdef __x86_64__
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");  // most cores pass over `yield` at once
#endif
      if (holds()) return true;
    }
  } while (SpinClock::now() < deadline);
  return false;
}

// A worker's wait between loops. `turn_began` is when it last offered its core to others.
template <class Condition>
void await_loop(const Condition& is_called, Bell& bell, SpinClock::time_point& turn_began) {
  const auto idle_since = SpinClock::now();
  if (idle_since - turn_began < kWorkerTurn && spin_until(is_called, kWorkerSpin)) return;
  do {
    std::this_thread::yield();
    turn_began = SpinClock::now();
    if (spin_until(is_called, kWorkerSpin)) return;
  } while (turn_began - idle_since < kWorkerAwake);
  bell.sleep_until(is_called);
  turn_began = SpinClock::now();
}

}  // namespace

// Two cache lines, because processors fetch them in pairs.
struct alignas(128) ThreadPool::Seat {
  std::atomic<uint64_t> untaken = 0;   // every item of this home before it has been taken
  std::atomic<uint64_t> finished = 0;  // how many items this thread has run, in all loops
  // The homes in the order of this thread's visits: its own, those on its node, and the rest.
  alignas(64) std::vector<uint32_t> route;
  const machine::Node* node = nullptr;
};

ThreadPool::ThreadPool(size_t threads, std::vector<machine::Node> nodes)
    : threads_(std::max<size_t>(threads, 1)), nodes_(std::move(nodes)) {
  seat_threads();
  try {
    for (size_t thread = 1; thread < seats_.size(); ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads ({}); use a smaller --threads", threads_, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  started_.ring();
  for (std::thread& worker : workers_) worker.join();
}

// Each node gets a run of homes, in proportion to its CPUs.
void ThreadPool::seat_threads() {
  std::vector<const machine::Node*> cpu_nodes;
  for (const machine::Node& node : nodes_)
    cpu_nodes.insert(cpu_nodes.end(), node.cpus.size(), &node);
  if (cpu_nodes.empty()) cpu_nodes.resize(machine::allowed_cpus().size());
  const size_t homes = std::min(threads_, cpu_nodes.size());
  if (homes < threads_) log::info("{} of {} threads will run, one for each CPU", homes, threads_);
  seats_ = std::vector<Seat>(homes);
  const auto node_of = [&](size_t home) { return cpu_nodes[home * cpu_nodes.size() / homes]; };
  for (size_t thread = 0; thread < homes; ++thread) {
    Seat& seat = seats_[thread];
    seat.node = node_of(thread);
    for (size_t step = 0; step < homes; ++step) seat.route.push_back((thread + step) % homes);
    std::stable_partition(seat.route.begin(), seat.route.end(),
                          [&](size_t home) { return node_of(home) == seat.node; });
  }
}

size_t ThreadPool::home_start(size_t home, size_t count) const {
  return divide_up(home * count, seats_.size());
}

void ThreadPool::place(std::span<std::byte> memory, size_t count) const {
  if (nodes_.empty() || count == 0) return;
  const auto offset = [&](size_t home) {
    return home_start(home, count) * (memory.size() / count);
  };
  // Neighbouring parts of one node merge, so only a change of node can split a huge page.
  for (size_t home = 0; home < seats_.size(); ++home) {
    numa::prefer_node(memory.first(offset(home + 1)).subspan(offset(home)), *seats_[home].node);
  }
}

std::vector<size_t> ThreadPool::node_bounds(size_t count) const {
  std::vector<size_t> bounds{0};
  for (size_t home = 1; home <= seats_.size(); ++home) {
    const bool ends_node = home == seats_.size() || seats_[home].node != seats_[home - 1].node;
    if (ends_node && home_start(home, count) > bounds.back())
      bounds.push_back(home_start(home, count));
  }
  return bounds;
}

void ThreadPool::run(size_t count, Task task) {
  if (count == 0) return;
  if (!nodes_.empty() && bound_caller_ != std::this_thread::get_id()) {
    bound_caller_ = std::this_thread::get_id();
    numa::bind_this_thread(*seats_[0].node);
  }
  if (count == 1 || seats_.size() == 1) return task.call(task.body, 0, count, 0);
  ++shared_loops_;
  const Loop loop{end_, end_ + count};
  task_ = task;
  begin_.store(loop.begin, std::memory_order_relaxed);
  end_ = loop.end;
  started_.ring();
  work(loop, 0);
  const auto is_over = [&] { return is_finished(loop); };
  if (!spin_until(is_over, kCallerSpin)) finished_.sleep_until(is_over);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::work(Loop loop, size_t thread) {
  for (const size_t home : seats_[thread].route) {
    if (end_ != loop.end) return;
    empty_home(loop, home, thread);
  }
}

// Takes half of what is left at a time, so that a core at half speed still holds nobody up.
void ThreadPool::empty_home(Loop loop, size_t home, size_t thread) {
  const uint64_t first = loop.begin + home_start(home, loop.end - loop.begin);
  const uint64_t last = loop.begin + home_start(home + 1, loop.end - loop.begin);
  std::atomic<uint64_t>& untaken = seats_[home].untaken;
  uint64_t taken = 0;
  for (uint64_t seen = untaken; std::max(seen, first) < last; seen = untaken) {
    const uint64_t begin = std::max(seen, first);
    const uint64_t end = begin + divide_up(last - begin, 2);
    if (!untaken.compare_exchange_weak(seen, end)) continue;
    try {
      task_.call(task_.body, begin - loop.begin, end - loop.begin, thread);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    taken += end - begin;
  }
  if (taken == 0) return;
  seats_[thread].finished += taken;
  if (finished_.is_awaited() && is_finished(loop)) finished_.ring();
}

bool ThreadPool::is_finished(Loop loop) const {
  uint64_t finished = 0;
  for (const Seat& seat : seats_) finished += seat.finished;
  return finished == loop.end;
}

void ThreadPool::serve(size_t thread) {
  if (seats_[thread].node != nullptr) numa::bind_this_thread(*seats_[thread].node);
  Loop loop{0, 0};
  const auto is_called = [&] { return end_ != loop.end || stopping_; };
  auto turn_began = SpinClock::now();
  while (!stopping_) {
    await_loop(is_called, started_, turn_began);
    // In this order: if a later loop starts in between, the pair is empty.
    loop.end = end_;
    loop.begin = begin_;
    if (loop.begin < loop.end) work(loop, thread);
  }
}

}  // namespace lathe
