#pragma once

#include <array>
#include <atomic>

namespace lathe::server {

// A flag that is set once, even by a signal handler, and that `poll` can wait for.
class Latch {
 public:
  Latch();
  Latch(const Latch&) = delete;
  Latch& operator=(const Latch&) = delete;
  ~Latch();

  void set();
  bool is_set() const { return set_; }
  void wait() const;
  // Readable once the latch is set.
  int descriptor() const { return pipe_[0]; }

 private:
  std::atomic<bool> set_ = false;
  std::array<int, 2> pipe_{};
};

}  // namespace lathe::server
