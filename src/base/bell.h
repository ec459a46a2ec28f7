#pragma once

#include <atomic>
#include <cstdint>

namespace lathe {

// Lets threads sleep until a condition on sequentially consistent atomics holds. Unlike a condition
// variable it has no lock, so ringing never waits for a thread that has lost its core. Unlike
// `std::atomic::wait` it does not yield first, which beside a busy process costs a time slice.
class Bell {
 public:
  template <class Condition>
  void sleep_until(const Condition& holds) {
    do {
      const uint32_t state = state_.fetch_or(kAwaited) | kAwaited;
      if (holds()) return;
      sleep(state);
    } while (!holds());
  }

  bool is_awaited() const { return (state_ & kAwaited) != 0; }
  // Call it after making the condition true. It costs one load if nobody sleeps.
  void ring();

 private:
  static constexpr uint32_t kAwaited = 1;

  void sleep(uint32_t state);

  std::atomic<uint32_t> state_ = 0;  // the upper bits count the rings
};

}  // namespace lathe
