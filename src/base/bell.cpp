#include "base/bell.h"

#include "base/os.h"

namespace lathe {

void Bell::ring() {
  uint32_t state = state_;
  // Adding one clears the flag and counts the ring. If it fails, another thread is ringing.
  if ((state & kAwaited) == 0 || !state_.compare_exchange_strong(state, state + 1)) return;
  os::wake_sleepers(state_);
}

void Bell::sleep(uint32_t state) { os::sleep_on(state_, state); }

}  // namespace lathe
