#include "evaluate/gate/checker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "evaluate/gate/answers.h"

namespace lathe::gate {
namespace {

constexpr size_t kOutputKept = 4096;
constexpr int kPollMilliseconds = 10;
constexpr std::array kFatalSignals{SIGINT, SIGTERM, SIGHUP};

std::atomic<int> caught_signal = 0;

// A checker has its own process group, which Ctrl-C does not reach. This holds such a signal back
// until the checker has been stopped.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction note {};
    note.sa_handler = [](int number) { caught_signal = number; };
    for (size_t i = 0; i < kFatalSignals.size(); ++i) {
      sigaction(kFatalSignals[i], nullptr, &previous_[i]);
      if (previous_[i].sa_handler != SIG_IGN) sigaction(kFatalSignals[i], &note, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (size_t i = 0; i < kFatalSignals.size(); ++i) {
      sigaction(kFatalSignals[i], &previous_[i], nullptr);
    }
    if (const int number = caught_signal.exchange(0)) std::raise(number);
  }

 private:
  std::array<struct sigaction, kFatalSignals.size()> previous_{};
};

using Stream = std::unique_ptr<FILE, int (*)(FILE*)>;

// A file, unlike a pipe, neither blocks nor breaks if the checker does not read it.
Stream input_file(const std::string& text) {
  Stream file(std::tmpfile(), std::fclose);
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      std::fseek(file.get(), 0, SEEK_SET) != 0) {
    fail_system("cannot store the checker's input");
  }
  return file;
}

std::vector<char*> environment_without(const std::vector<std::string>& hidden) {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (std::find(hidden.begin(), hidden.end(), name) == hidden.end()) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

class CheckerProcess {
 public:
  CheckerProcess(const Checker& checker, FILE* input) {
    std::vector<char*> environment = environment_without(checker.hidden_variables);
    std::array<std::string, 3> words{"sh", "-c", checker.command};
    std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("cannot start the checker");
    pipe_ = ends[0];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int code =
        posix_spawn(&id_, "/bin/sh", &actions, &attributes, arguments.data(), environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (code == 0) return;
    close(pipe_);
    errno = code;
    fail_system("cannot start the checker");
  }
  CheckerProcess(const CheckerProcess&) = delete;
  ~CheckerProcess() {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    close(pipe_);
  }

  // Returns the end of its output. The process is reaped only later, so that its group's id cannot
  // pass to another before the group is killed.
  std::string finish(size_t timeout_seconds) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(timeout_seconds);
    siginfo_t end{};
    for (bool drained = false; !drained;) {
      if (caught_signal != 0) fail("the checker was interrupted");
      if (std::chrono::steady_clock::now() > deadline) {
        fail("the checker gave no verdict in {} s; raise --checker-timeout", timeout_seconds);
      }
      if (waitid(P_PID, id_, &end, WEXITED | WNOHANG | WNOWAIT) != 0) {
        fail_system("cannot wait for the checker");
      }
      drained = !read_output() && end.si_pid != 0;
    }
    if (end.si_code != CLD_EXITED) fail("the checker died of signal {}", end.si_status);
    if (end.si_status != 0) {
      fail("the checker exited with status {}; it must print pass or fail, and exit with 0",
           end.si_status);
    }
    return output_;
  }

 private:
  // Waits a moment, and tells whether anything came.
  bool read_output() {
    pollfd waiting{closed_ ? -1 : pipe_, POLLIN, 0};
    if (poll(&waiting, 1, closed_ ? 1 : kPollMilliseconds) <= 0) return false;
    std::array<char, kOutputKept> buffer{};
    const ssize_t count = read(pipe_, buffer.data(), buffer.size());
    closed_ = count == 0;
    if (count <= 0) return false;
    output_.append(buffer.data(), count);
    output_.erase(0, output_.size() - std::min(output_.size(), kOutputKept));
    return true;
  }

  pid_t id_ = 0;
  int pipe_ = -1;
  bool closed_ = false;
  std::string output_;
};

}  // namespace

bool Checker::accepts(std::string_view item_json, std::string_view reply) const {
  const Stream input =
      input_file(fmt::format("{{\"item\":{},\"reply\":{}}}\n", item_json, dump_json(reply)));
  const DeferredSignals deferred;
  std::string output = CheckerProcess(*this, input.get()).finish(timeout_seconds);
  output.erase(output.find_last_not_of(" \t\r\n") + 1);
  const std::string verdict = normalize_answer(output.substr(output.rfind('\n') + 1));
  if (verdict == "pass" || verdict == "fail") return verdict == "pass";
  fail("the checker's last line must be pass or fail, not '{}'", verdict.substr(0, 80));
}

}  // namespace lathe::gate
