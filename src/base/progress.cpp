#include "base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/units.h"

namespace lathe {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::milliseconds kLineInterval{10'000};
constexpr size_t kBarCells = 20;

thread_local ProgressWatch* current_watch = nullptr;

std::string clock_time(double seconds) {
  const auto whole = static_cast<size_t>(std::min(seconds + 0.5, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

size_t share_done(const ProgressState& state, size_t scale) {
  if (state.done >= state.total) return scale;
  return static_cast<size_t>(static_cast<double>(state.done) * scale / state.total);
}

std::string progress_figures(const ProgressState& state) {
  const bool bytes = state.unit == ProgressState::Unit::kBytes;
  const auto amount = [bytes](size_t n) { return bytes ? format_bytes(n) : std::to_string(n); };
  std::string text = fmt::format("{}% ({} of {})", share_done(state, 100), amount(state.done),
                                 amount(state.total));
  if (state.rate <= 0) return text;
  if (bytes) text += fmt::format(", {}/s", format_bytes(static_cast<size_t>(state.rate)));
  if (state.done < state.total) {
    text += fmt::format(", {} left", clock_time((state.total - state.done) / state.rate));
  }
  return text;
}

}  // namespace

size_t terminal_columns(FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool takes_escapes(FILE* stream) {
  const char* term = std::getenv("TERM");
  return isatty(fileno(stream)) == 1 && (term == nullptr || std::string_view(term) != "dumb");
}

std::string ProgressState::line() const { return label + ": " + progress_figures(*this); }

std::string ProgressState::bar(size_t columns) const {
  std::string cells(share_done(*this, kBarCells), '=');
  cells.resize(kBarCells, ' ');
  std::string text = fmt::format("{} [{}] {}", label, cells, progress_figures(*this));
  // A line that wrapped could not be redrawn.
  return text.size() < columns ? text : line().substr(0, std::max<size_t>(columns, 1) - 1);
}

ProgressWatch::ProgressWatch(std::function<void(const ProgressState&)> hear)
    : hear_(std::move(hear)), outer_(std::exchange(current_watch, this)) {}

ProgressWatch::~ProgressWatch() { current_watch = outer_; }

void ProgressWatch::report(const ProgressState& state) {
  if (current_watch != nullptr) current_watch->hear_(current_watch->last_ = state);
}

void ProgressWatch::poll() {
  if (current_watch != nullptr) current_watch->hear_(current_watch->last_);
}

void ProgressWatch::sleep(std::chrono::milliseconds time) {
  for (; time.count() > 0; time -= kBarInterval) {
    poll();
    std::this_thread::sleep_for(std::min(time, kBarInterval));
  }
}

Progress::Progress(std::string label, size_t total, ProgressState::Unit unit)
    : state_{std::move(label), unit, total}, on_terminal_(takes_escapes(stderr)) {}

void Progress::advance(size_t amount) {
  state_.done += amount;
  if (current_watch != nullptr) return ProgressWatch::report(state_);
  worked_ += amount;
  const Clock::time_point now = Clock::now();
  const bool due = now - last_report_ >= (on_terminal_ ? kBarInterval : kLineInterval);
  if (!due && (drawn_ || !on_terminal_)) return;
  last_report_ = now;
  if (due) state_.rate = worked_ / std::chrono::duration<double>(now - start_).count();
  if (on_terminal_) {
    fmt::print(stderr, "\r{}\x1b[K", state_.bar(terminal_columns(stderr)));
    drawn_ = true;
  } else {
    log::info("{}", state_.line());
  }
}

void Progress::jump_to(size_t done) {
  state_.done = done;
  ProgressWatch::report(state_);
}

void Progress::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace lathe
