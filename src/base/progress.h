#pragma once

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <string>

namespace lathe {

// Whether it is a terminal that can redraw and show styles.
bool takes_escapes(FILE* stream);
size_t terminal_columns(FILE* stream);

struct ProgressState {
  enum class Unit { kBytes, kItems };

  std::string label;
  Unit unit = Unit::kItems;
  size_t total = 0;
  size_t done = 0;
  double rate = 0;  // units per second; 0 if unknown

  // "downloading: 25% (1 GB of 4 GB), 50.0 MB/s, 1:00 left"
  std::string line() const;
  // The same figures around a bar, in fewer than `columns` characters.
  std::string bar(size_t columns) const;
};

// While it lives, it hears of this thread's long jobs in place of standard error. Its function may
// throw to stop the job.
class ProgressWatch {
 public:
  explicit ProgressWatch(std::function<void(const ProgressState&)> hear);
  ProgressWatch(const ProgressWatch&) = delete;
  ProgressWatch& operator=(const ProgressWatch&) = delete;
  ~ProgressWatch();

  // These do nothing on a thread without one. `poll` repeats the last state, so that a job that is
  // waiting can be stopped too.
  static void report(const ProgressState& state);
  static void poll();
  // Sleeps, and polls meanwhile.
  static void sleep(std::chrono::milliseconds time);

 private:
  std::function<void(const ProgressState&)> hear_;
  ProgressState last_;
  ProgressWatch* outer_;
};

// Reports a long job on standard error: a bar on a terminal, and elsewhere a line now and then.
class Progress {
 public:
  // `label` is a short ASCII word or two.
  Progress(std::string label, size_t total, ProgressState::Unit unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  size_t done() const { return state_.done; }
  void advance(size_t amount);
  // Moves to where earlier work ended, or back, without counting it in the rate.
  void jump_to(size_t done);
  // Erases the bar until the next `advance`, to make room for a log line.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  ProgressState state_;
  bool on_terminal_;
  bool drawn_ = false;
  size_t worked_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_report_ = start_;
};

}  // namespace lathe
