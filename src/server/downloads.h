#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace lathe::server {

class Catalog;

// Downloads that go on after the request for them is answered. Any thread may call it.
class Downloads {
 public:
  static constexpr size_t kMostRunning = 4;
  static constexpr size_t kMostRemembered = 64;

  enum class Stage { kRunning, kFinished, kFailed, kStopped };
  struct Status {
    uint64_t number = 0;  // a later download has a higher one
    std::string name = {};
    Stage stage = Stage::kRunning;
    size_t done = 0;
    size_t total = 0;  // of the bytes that the cache lacked; 0 until the model has been accepted
    std::string error = {};
    bool is_unfinished = true;  // false once it is whole, was begun again, or was discarded
  };

  // Stops them all.
  ~Downloads();

  // Keeps calling `on_wait` until the hub has the model and lathe could run it, and throws if not.
  // If `on_wait` throws, the download goes on.
  void start(const std::string& name, Catalog& catalog, const std::function<void()>& on_wait);
  // These two return false unless the name has an unfinished download. The first keeps its files.
  bool stop(std::string_view name);
  bool discard(std::string_view name);
  // The latest, from the oldest on.
  std::vector<Status> statuses() const;

 private:
  struct Download {
    Status status;
    bool must_stop = false;
    std::thread thread = {};
  };
  using Pointer = std::shared_ptr<Download>;

  void run(Download& download, Catalog& catalog);
  Pointer unfinished(std::string_view name) const;
  void make_room();
  void stop(Download& download, std::unique_lock<std::mutex>& lock);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Pointer> downloads_;
  uint64_t started_ = 0;
};

}  // namespace lathe::server
