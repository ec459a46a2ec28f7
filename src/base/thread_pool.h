#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace lathe {

// Runs loops on a fixed set of threads, the caller's among them. A loop waits for its items and
// never for a thread, so a thread that the system has put aside holds up only what it took.
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t threads() const { return threads_; }

  // Calls `body(begin, end, thread)` on ranges that cover [0, count) once, with `thread` below
  // `threads()`, and rethrows the first exception. Ranges start long, which keeps memory reads
  // sequential, and shrink, so that threads finish together. One loop runs at a time.
  template <class Body>
  void for_ranges(size_t count, const Body& body) {
    run({count, &body, [](const void* erased, size_t begin, size_t end, size_t thread) {
           (*static_cast<const Body*>(erased))(begin, end, thread);
         }});
  }

  // Calls `body(index, thread)` for each index.
  template <class Body>
  void for_each(size_t count, const Body& body) {
    for_ranges(count, [&](size_t begin, size_t end, size_t thread) {
      for (size_t index = begin; index < end; ++index) body(index, thread);
    });
  }

  // If set, is called on the caller's thread before each loop. It may throw, to end long work
  // early.
  std::function<void()> before_loop;

 private:
  struct Loop {
    size_t count = 0;
    const void* body = nullptr;
    void (*call)(const void* body, size_t begin, size_t end, size_t thread) = nullptr;
  };

  void run(const Loop& loop);
  void take_ranges(size_t thread);
  void serve(size_t thread);
  void stop();

  const size_t threads_;
  Loop loop_;  // a worker may read it only while it holds unfinished items
  alignas(64) std::atomic<size_t> unclaimed_ = 0;
  alignas(64) std::atomic<size_t> unfinished_ = 0;
  alignas(64) std::atomic<size_t> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace lathe
