#include "server/stop_signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/atomic_file.h"

namespace lathe::server {
namespace {

std::atomic<Latch*> deferred_to = nullptr;

void on_stop_signal(int /*number*/) {
  Latch* latch = deferred_to.exchange(nullptr);
  if (latch == nullptr) {
    AtomicFile::remove_unfinished();
    std::_Exit(0);
  }
  latch->set();
}

}  // namespace

StopSignals::StopSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  struct sigaction action {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

StopSignals::~StopSignals() { deferred_to = nullptr; }

void StopSignals::defer() { deferred_to = &signalled_; }

}  // namespace lathe::server
