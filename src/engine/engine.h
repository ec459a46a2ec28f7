#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/event.h"
#include "engine/options.h"
#include "engine/request.h"
#include "engine/totals.h"

namespace lathe {

class Architecture;
class Channel;
class Checkpoint;
class DocumentReader;
class Resources;
class Tokenizer;
struct Dimensions;
struct Plan;
struct StoredSampling;
enum class StoredPooling : uint32_t;
namespace vision {
class Vision;
}

struct EngineLoad {
  size_t running = 0;
  size_t waiting = 0;
  // These two are of one owner.
  size_t cached_tokens = 0;  // positions that pages hold, in use or not
  Totals totals;
};

// The caller's end of a running request. Destroying it cancels the request.
class Generation {
 public:
  explicit Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}
  Generation(Generation&&) noexcept = default;
  ~Generation();

  // Nothing if no event came in time, which lets the caller look for a disconnect or a signal.
  std::optional<Event> next(std::chrono::milliseconds timeout);
  // Takes effect within one pass, and `Finished` follows. Work already done stays cached.
  void cancel();

 private:
  std::shared_ptr<Channel> channel_;
};

// The model, with the options' overrides and adapter.
Checkpoint open_checkpoint(const std::filesystem::path& model, const EngineOptions& options);

// Loads a model and runs requests on it: tokens in, tokens out. Any thread may call it.
class Engine {
 public:
  Engine(Resources& resources, const std::filesystem::path& model, const EngineOptions& options);
  // Cancels what is still running.
  ~Engine();

  // Throws `RequestError`, `QueueFull` or what `check_health` does, before any work starts.
  Generation submit(Request request);
  // All or none. They join the queue if it has room for one, so any number can be served.
  std::vector<Generation> submit(std::vector<Request> requests);
  // Throws `FileChanged` if the model's files no longer hold what was loaded, and `DeviceLost` if a
  // card has failed. Both are for good.
  void check_health() const;

  const Tokenizer& tokenizer() const;
  // Null if the model cannot see.
  const vision::Vision* vision() const;
  const StoredSampling& stored_sampling() const;
  // Nothing unless the model was trained to embed or to rank.
  std::optional<StoredPooling> trained_pooling() const;
  // Throws `RequestError` if it was.
  void require_writing() const;
  // Throws `RequestError` if a request could not have it.
  void require_scalable(float adapter_scale) const;
  // These three serve engine/embedding/embed.h. The last replaces each result's one vector.
  const DocumentReader& documents() const;
  size_t pooled_head_outputs() const;
  void apply_pooled_head(std::span<Embedded> results);
  const Plan& plan() const;
  const Dimensions& dimensions() const;
  EngineLoad load(const std::string& owner = {}) const;
  size_t context_size() const;
  size_t vocabulary_size() const;

 protected:
  Engine(Resources& resources, const Architecture& architecture, Tokenizer tokenizer,
         const EngineOptions& options);

 private:
  Engine(Resources& resources, const Architecture& architecture, const EngineOptions& options);

  struct Core;
  std::unique_ptr<Core> core_;
};

}  // namespace lathe
