#pragma once

#include <array>
#include <boost/context/fiber.hpp>
#include <cstdint>
#include <functional>
#include <vector>

namespace lathe::cuda::emulator {

// Runs the threads of a block as fibres on the caller's thread. Each warp goes as far as it can
// before the next starts, so a missing barrier shows in one of the two orders.
class Block {
 public:
  static constexpr uint32_t kLanes = 32;
  // What the lanes of a warp show each other at one meeting.
  using Posts = std::array<std::array<uint32_t, 16>, kLanes>;

  explicit Block(bool runs_backwards) : runs_backwards_(runs_backwards) {}
  ~Block();

  bool runs_backwards() const { return runs_backwards_; }
  // Throws if the threads do not all reach the same meetings.
  void run(uint32_t threads, const std::function<void()>& kernel);

  // The rest is for the kernel's threads.
  static Block& current() { return *running; }
  uint32_t thread() const { return thread_; }
  void meet_block() { pause(Pause::kForBlock); }
  void meet_warp() { pause(Pause::kForWarp); }
  // For the next meeting of the warp. They stay readable until the one after it.
  Posts& posts() { return posts_[meetings_ % 2]; }

  std::array<uint32_t, 3> index{};
  uint32_t blocks_y = 0;
  bool miscomputes = false;  // a pretended fault of the tensor cores

 private:
  enum class Pause { kForWarp, kForBlock, kDone };
  struct Thread {
    boost::context::fiber fibre;
    Pause pause = Pause::kDone;
  };

  void add_thread();
  void pause(Pause reason) {
    threads_[thread_].pause = reason;
    scheduler_ = std::move(scheduler_).resume();
  }
  Pause run_warp(uint32_t warp);

  static inline thread_local Block* running = nullptr;

  bool runs_backwards_;
  std::vector<Thread> threads_;
  boost::context::fiber scheduler_;
  const std::function<void()>* kernel_ = nullptr;  // null tells the fibres to end
  uint32_t thread_ = 0;
  uint32_t meetings_ = 0;
  std::array<Posts, 2> posts_{};
};

}  // namespace lathe::cuda::emulator
