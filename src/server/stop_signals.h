#pragma once

#include "server/latch.h"

namespace lathe::server {

// Takes over SIGINT and SIGTERM for the rest of the process, and ignores SIGPIPE. Either signal
// exits at once with status 0, since a load cannot be interrupted and leaves nothing to finish.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();

  // The next signal only ends `wait`. One more exits at once again.
  void defer();
  void wait() const { signalled_.wait(); }

 private:
  Latch signalled_;
};

}  // namespace lathe::server
