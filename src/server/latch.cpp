#include "server/latch.h"

#include <poll.h>
#include <unistd.h>

#include "base/error.h"

namespace lathe::server {

Latch::Latch() {
  if (pipe(pipe_.data()) != 0) fail_system("cannot create a pipe");
}

Latch::~Latch() {
  for (const int end : pipe_) close(end);
}

void Latch::set() {
  if (set_.exchange(true)) return;
  // One byte always fits into an empty pipe.
  [[maybe_unused]] const ssize_t written = write(pipe_[1], "", 1);
}

void Latch::wait() const {
  pollfd watched{descriptor(), POLLIN, 0};
  while (!set_) poll(&watched, 1, -1);
}

}  // namespace lathe::server
