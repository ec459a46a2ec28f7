#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "engine/plan/plan.h"

namespace lathe {

struct StageResult {
  Activations activations;
  double remote_seconds = 0;  // that other ranks or cards computed on it
};

// A range of a model's layers and their part of every page, wherever they are. Calls take effect in
// order, and may return before they have. Results and pages come back in the order of their
// requests.
class Stage {
 public:
  virtual ~Stage() = default;

  virtual const CacheLayout& layout() const = 0;
  // Names any arithmetic of its layers that is not this process's own.
  virtual std::string foreign_arithmetic() const { return {}; }
  // Throws if the stage is lost. It takes no time.
  virtual void check() const {}

  virtual void start(const Pass& pass, const Activations& earlier) = 0;
  virtual std::optional<StageResult> take_result(std::chrono::milliseconds timeout) = 0;

  virtual void copy_pages(std::span<const PageCopy> copies) = 0;
  virtual void release_page(GroupPage page) = 0;
  virtual void write_slice(const PageSlice& slice, std::span<const std::byte> bytes) = 0;
  virtual void request_slice(const PageSlice& slice) = 0;
  virtual std::optional<std::vector<std::byte>> take_slice(bool waits) = 0;
  // For how many more bytes of pages it has memory, which may be negative. The figure is recent,
  // and exact if it is below `wanted`.
  virtual double room(double wanted) = 0;

  // Forgets the passes and the requests for pages that are under way.
  virtual void abandon() = 0;
};

// For the queues of a stage.
template <class Element>
std::optional<Element> take_front(std::deque<Element>& queue) {
  if (queue.empty()) return std::nullopt;
  std::optional<Element> front = std::move(queue.front());
  queue.pop_front();
  return front;
}

// Other processes that can hold a model's later layers. It serves one `Runner`.
class Ranks {
 public:
  virtual ~Ranks() = default;

  // Has them start loading, and returns this process's plan.
  virtual Plan share_out(const Architecture& architecture, const EngineOptions& options,
                         size_t projector_bytes) = 0;
  // Waits until they have loaded.
  virtual std::unique_ptr<Stage> stage() = 0;
};

}  // namespace lathe
