#include "cuda/emulator/block.h"

#include <stdexcept>

namespace lathe::cuda::emulator {

Block::~Block() {
  kernel_ = nullptr;
  for (Thread& each : threads_) {
    if (each.pause == Pause::kDone) each.fibre = std::move(each.fibre).resume();
  }
}

void Block::add_thread() {
  // The odd part spreads the tops of the stacks over the sets of the cache.
  const size_t stack_bytes = (size_t{128} << 10) + threads_.size() % 64 * 320;
  threads_.push_back({{std::allocator_arg, boost::context::fixedsize_stack(stack_bytes),
                       [this](boost::context::fiber&& scheduler) {
                         scheduler_ = std::move(scheduler);
                         while (kernel_ != nullptr) {
                           (*kernel_)();
                           pause(Pause::kDone);
                         }
                         return std::move(scheduler_);
                       }}});
}

Block::Pause Block::run_warp(uint32_t warp) {
  for (;; ++meetings_) {
    for (uint32_t turn = 0; turn < kLanes; ++turn) {
      thread_ = warp * kLanes + (runs_backwards_ ? kLanes - 1 - turn : turn);
      threads_[thread_].fibre = std::move(threads_[thread_].fibre).resume();
    }
    const Pause reason = threads_[thread_].pause;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      if (threads_[warp * kLanes + lane].pause != reason)
        throw std::runtime_error("the lanes of a warp do not meet");
    }
    if (reason != Pause::kForWarp) return reason;
  }
}

void Block::run(uint32_t threads, const std::function<void()>& kernel) {
  while (threads_.size() < threads) add_thread();
  running = this;
  kernel_ = &kernel;
  const uint32_t warps = threads / kLanes;
  for (uint32_t waiting = warps; waiting > 0;) {
    waiting = 0;
    for (uint32_t turn = 0; turn < warps; ++turn)
      waiting += run_warp(runs_backwards_ ? warps - 1 - turn : turn) == Pause::kForBlock ? 1 : 0;
    if (waiting % warps != 0) throw std::runtime_error("the warps of a block do not meet");
  }
}

}  // namespace lathe::cuda::emulator
