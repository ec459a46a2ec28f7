#include "engine/run/chain.h"
#include "engine/timing.h"

#include <cmath>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace lathe {
namespace {

// A disk may well be faster than the cards take its pages, which would pile up in memory.
constexpr size_t kMostOrdersUnderWay = 32;

class Chain final : public Stage {
 public:
  Chain(std::vector<std::unique_ptr<Stage>> stages, CacheLayout layout)
      : layout_(std::move(layout)), members_(stages.size()) {
    for (size_t i = 0; i < stages.size(); ++i) members_[i].stage = std::move(stages[i]);
    for (size_t i = 0; i < members_.size(); ++i)
      members_[i].thread = std::thread([this, i] { serve(i); });
  }
  ~Chain() override {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    for (Member& member : members_) {
      member.ordered.notify_one();
      member.thread.join();
    }
  }

  const CacheLayout& layout() const override { return layout_; }
  void check() const override {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  }

  void start(const Pass& pass, const Activations& earlier) override {
    const auto result = std::make_shared<StageResult>(StageResult{earlier});
    const auto run = [pass, result](Stage& stage) {
      const Instant start = instant_now();
      stage.start(pass, result->activations);
      result->activations = std::move(stage.take_result({})->activations);
      result->remote_seconds += seconds_since(start);
    };
    send({run, [this, result] { results_.push_back(std::move(*result)); }});
  }
  std::optional<StageResult> take_result(std::chrono::milliseconds timeout) override {
    std::unique_lock lock(mutex_);
    finished_.wait_for(lock, timeout, [this] { return failure_ || !results_.empty(); });
    if (failure_) std::rethrow_exception(failure_);
    return take_front(results_);
  }

  void copy_pages(std::span<const PageCopy> copies) override {
    send({[own = std::vector(copies.begin(), copies.end())](Stage& stage) {
      stage.copy_pages(own);
    }});
  }
  void release_page(GroupPage page) override {
    send({[page](Stage& stage) { stage.release_page(page); }});
  }
  void write_slice(const PageSlice& slice, std::span<const std::byte> bytes) override {
    send({[slice, own = std::vector(bytes.begin(), bytes.end()),
           done = size_t{0}](Stage& stage) mutable {
      stage.write_slice(slice, std::span(own).subspan(done, stage.layout().bytes_of(slice)));
      done += stage.layout().bytes_of(slice);
    }});
  }
  void request_slice(const PageSlice& slice) override {
    const auto bytes = std::make_shared<std::vector<std::byte>>();
    const auto read = [slice, bytes](Stage& stage) {
      stage.request_slice(slice);
      const std::vector<std::byte> own = *stage.take_slice(/*waits=*/true);
      bytes->insert(bytes->end(), own.begin(), own.end());
    };
    send({read, [this, bytes] { slices_.push_back(std::move(*bytes)); }});
  }
  std::optional<std::vector<std::byte>> take_slice(bool waits) override {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return !waits || failure_ || !slices_.empty(); });
    if (failure_) std::rethrow_exception(failure_);
    return take_front(slices_);
  }

  double room(double /*wanted*/) override { return HUGE_VAL; }

  void abandon() override {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return under_way_ == 0; });
    results_.clear();
    slices_.clear();
    failure_ = nullptr;
  }

 private:
  // Every order passes every stage, so none overtakes another.
  struct Order {
    std::function<void(Stage&)> apply;
    std::function<void()> deliver = {};  // after the last stage, under the lock
  };
  struct Member {
    std::unique_ptr<Stage> stage;
    std::deque<Order> orders;
    std::condition_variable ordered;
    std::thread thread;
  };

  void send(Order order) {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return under_way_ < kMostOrdersUnderWay; });
    ++under_way_;
    members_.front().orders.push_back(std::move(order));
    members_.front().ordered.notify_one();
  }

  // After a failure, orders are dropped until the chain is abandoned.
  void serve(size_t index) {
    Member& self = members_[index];
    for (std::unique_lock lock(mutex_);;) {
      self.ordered.wait(lock, [&] { return is_stopping_ || !self.orders.empty(); });
      if (is_stopping_) return;
      Order order = *take_front(self.orders);
      std::exception_ptr failure = failure_;
      lock.unlock();
      try {
        if (!failure) order.apply(*self.stage);
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      if (failure) failure_ = failure;
      if (!failure && index + 1 < members_.size()) {
        members_[index + 1].orders.push_back(std::move(order));
        members_[index + 1].ordered.notify_one();
        continue;
      }
      if (!failure && order.deliver) order.deliver();
      --under_way_;
      finished_.notify_one();
    }
  }

  CacheLayout layout_;
  mutable std::mutex mutex_;
  std::condition_variable finished_;
  size_t under_way_ = 0;
  bool is_stopping_ = false;
  std::exception_ptr failure_;
  std::deque<StageResult> results_;
  std::deque<std::vector<std::byte>> slices_;
  std::vector<Member> members_;
};

}  // namespace

std::unique_ptr<Stage> chain_stages(std::vector<std::unique_ptr<Stage>> stages,
                                    CacheLayout layout) {
  return std::make_unique<Chain>(std::move(stages), std::move(layout));
}

}  // namespace lathe
