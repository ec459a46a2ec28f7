#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "host/host.h"
#include "host/keep_alive.h"
#include "host/local_models.h"

namespace lathe {

// All that loading a model takes.
struct ModelRecipe {
  std::string key;  // recipes with one key share an engine
  std::string name;
  LocalModel files;
  std::string quantize;
  EngineOptions options;
  KeepAlive keep_alive = kUsualKeepAlive;
  std::shared_ptr<const void> kept;  // whatever keeps a temporary file of the options in being
};

struct LoadLimits {
  size_t most_models = 0;        // 0: any number
  std::optional<size_t> memory;  // for weights and KV caches; absent: what is free at the start
};

// A model as it is now.
struct Loan {
  std::shared_ptr<ChatEngine> engine;  // stays loaded while this is held; null if it is not loaded
  bool is_on_its_way = false;
  std::string name = {};  // under which it was last asked for
  std::chrono::system_clock::time_point loaded_at = {};
  std::optional<std::chrono::system_clock::time_point> expires_at = {};
  size_t bytes = 0;  // that the budget counts for it
};

// Loads a host's models on demand, one at a time and in the order in which they were asked for, and
// lends them out. Any thread may call it. It must outlive the loans.
class LoadedModels {
 public:
  LoadedModels(Host& host, const LoadLimits& limits);
  // Waits for a load that is under way.
  ~LoadedModels();

  size_t memory() const { return memory_; }
  size_t most_models() const { return limits_.most_models; }
  // Waits until the model is loaded, and meanwhile keeps calling `on_wait`, which may throw to give
  // up. Throws if loading fails. `keep_alive` holds until the model leaves or is given another.
  Loan lend(const ModelRecipe& recipe, std::optional<KeepAlive> keep_alive,
            const std::function<void()>& on_wait);
  // Loads nothing, and does not count as a use.
  Loan peek(const std::string& key);
  // Each takes effect once the model's requests have ended.
  void unload(const std::string& key);
  void unload_all_but(const std::set<std::string>& keys);

 private:
  class Seat;
  using SeatPointer = std::shared_ptr<Seat>;
  using Lock = std::unique_lock<std::mutex>;

  // All but `keep_loading` and `keep_closing` need the lock.
  SeatPointer find(const std::string& key) const;
  std::shared_ptr<void> hold(const SeatPointer& seat, bool is_use);
  Loan loan_of(const Seat& seat, const std::shared_ptr<void>& held) const;

  void keep_loading();
  void load(Seat& seat, Lock& lock);
  bool wait_for_room(const Seat& seat, size_t bytes, Lock& lock);
  std::vector<Seat*> in_order_of_leaving() const;
  std::vector<Seat*> displaced_by(size_t bytes) const;
  size_t bytes_in_use() const;
  bool close_oldest_idle(const Seat& beneficiary);
  bool is_any_closing() const;

  void keep_closing();
  void close(Seat& seat, std::string reason);
  std::chrono::steady_clock::time_point close_expired();

  Host& host_;
  const LoadLimits limits_;
  const size_t memory_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<SeatPointer> seats_;  // oldest first
  bool stopping_ = false;
  std::thread loader_;
  std::thread closer_;  // apart, so that models expire while a load waits or converts
};

}  // namespace lathe
