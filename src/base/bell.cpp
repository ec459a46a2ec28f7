#include "base/bell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace lathe {

void Bell::ring() {
  uint32_t state = state_;
  // Adding one clears the flag and counts the ring. If it fails, another thread is ringing.
  if ((state & kAwaited) == 0 || !state_.compare_exchange_strong(state, state + 1)) return;
  syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Bell::sleep(uint32_t state) {
  syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr);
}

}  // namespace lathe
