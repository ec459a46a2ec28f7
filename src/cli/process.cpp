#include "cli/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/file_watch.h"

namespace lathe::cli {
namespace {

// The next file to be opened would take a closed stream's number, and get what is meant for that.
// Input and output are opened the wrong way round, so that using them still fails.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
  }
}

void on_bus_error(int /*number*/, siginfo_t* details, void* /*context*/) {
  if (FileWatch::absorb_fault(details->si_addr)) return;
  constexpr std::string_view kMessage =
      "error: a file was cut short or lost while it was being read; try again once it is whole\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  AtomicFile::remove_unfinished();
  _exit(1);
}

}  // namespace

void prepare_process() {
  occupy_closed_streams();
  // hwloc's plugins bring in X11, OpenCL and more, and only this variable keeps them out.
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  AtomicFile::clean_up_on_signals();
  // The write then fails. Unlike ignoring the signal, a handler does not pass to other programs.
  std::signal(SIGXFSZ, [](int) {});
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

void print_results(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_system("cannot write to standard output");
  }
}

void finish_standard_output() {
  print_results("");
  if (std::ferror(stdout) != 0) fail("cannot write to standard output: some of it was lost");
}

}  // namespace lathe::cli
