#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "engine/plan/resources.h"
#include "engine/run/local_stage.h"

namespace lathe {

// A loaded model, as a list of stages. It runs passes and knows nothing of requests. Whoever calls
// it must have the turn of its `cpu`, if another model shares that.
class Runner {
 public:
  Runner(Resources& resources, const Checkpoint& checkpoint, const EngineOptions& options);
  // These two take the CPU's turn while they load.
  Runner(Resources& resources, const Architecture& architecture, const EngineOptions& options,
         size_t projector_bytes = 0);
  Runner(Resources& resources, const Architecture& architecture, const EngineOptions& options,
         Plan plan);
  ~Runner();

  const Plan& plan() const { return plan_; }
  const Dimensions& dimensions() const { return dimensions_; }
  Cpu& cpu() { return cpu_; }
  // That of the first stage.
  Device& main_device() { return cards_.empty() ? *cpu_.device : *cards_.front(); }
  ThreadPool& threads() { return cpu_.compute.pool; }
  // In the order of their layers.
  std::span<const std::unique_ptr<Stage>> stages() const { return stages_; }
  // Throws if a stage is lost.
  void check_stages() const;
  // Throws `FileChanged` or `DeviceLost`, which are for good. Any thread may call it.
  void check_health() const;

  // Up to `Pipeline::most_passes` may be under way. A pass may build on what earlier ones write at
  // its own loop, and on other loops only once they have been collected. If `is_unwanted` turns
  // true within this call, the pass is broken off, and this returns false.
  bool submit(const Pass& pass, const std::function<bool()>& is_unwanted = {});
  // Whether `collect` would not have to wait.
  bool can_collect(std::chrono::milliseconds timeout = {});
  // Of the oldest pass that is under way. They are valid until the next of these calls.
  Readouts collect();
  // How long other ranks or cards computed on the pass that was collected last.
  double remote_seconds() const { return remote_seconds_; }
  // Forgets the passes and the requests for pages that are under way.
  void abandon();
  Readouts run(const Pass& pass) {
    submit(pass);
    return collect();
  }
  // These two are for the prediction head, if the plan has one. A pass of it ends the life of
  // earlier results.
  const Predictor& predictor() const { return first_->predictor(); }
  Readouts predict(const Pass& pass, std::span<const float> states,
                   bool only_common_tokens = false) {
    return first_->predict(pass, states, only_common_tokens);
  }

  // A whole page has the same bytes however the layers are shared out: all streams of one loop
  // after those of another. It is named by its number in each group.
  size_t page_bytes(size_t loops) const;
  void copy_pages(std::span<const PageCopy> copies);
  void write_page(const std::vector<PageId>& pages, std::span<const std::byte> bytes);
  // Reading takes two steps, so that it need not wait for the passes that are under way.
  void request_page(const std::vector<PageId>& pages, size_t loops);
  // A slot's states go the same ways, and `take_page` takes them too.
  size_t state_bytes() const;
  void write_state(PageId slot, std::span<const std::byte> bytes);
  void request_state(PageId slot);
  // The oldest that was requested, as it was then. Nothing if it is not here, unless it `waits`.
  std::optional<std::vector<std::byte>> take_page(bool waits);

 private:
  struct Flight {
    Pass pass;
    size_t stage = 0;  // that has it, or their count once it is back
    StageResult result = {};
  };
  struct PageRequest {
    size_t slices;  // of all loops and stages
    size_t taken = 0;
    std::vector<std::byte> bytes = {};
  };

  void load_stages(const Architecture& architecture, const EngineOptions& options);
  void poll() const;
  // Returns the bytes that are left.
  std::span<const std::byte> write_slice(const PageSlice& slice, std::span<const std::byte> bytes);

  Dimensions dimensions_;
  Plan plan_;
  Cpu& cpu_;
  Resources::Promise promise_;
  std::vector<std::unique_ptr<Device>> cards_;
  std::vector<std::unique_ptr<Stage>> stages_;
  LocalStage* first_ = nullptr;
  std::function<bool()> is_unwanted_;
  std::deque<Flight> flights_;  // oldest first
  std::deque<PageRequest> page_requests_;
  double remote_seconds_ = 0;
};

}  // namespace lathe
