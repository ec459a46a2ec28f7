#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "engine/engine.h"
#include "engine/jobs/channel.h"
#include "engine/run/runner.h"

namespace lathe {

// An encoder's thread, in place of a `Worker`. It packs whole texts into passes, with no padding.
// Those that were submitted together take turns with other such lists, so a query does not wait for
// another client's documents.
class Packer {
 public:
  Packer(Runner& runner, const EngineOptions& options);
  // Cancels what is still waiting.
  ~Packer();

  // Any thread may call these two. The requests must have passed `validate`, and have state queries
  // with their layers set. The load counts lists.
  std::vector<Generation> submit(std::vector<Request> requests);
  EngineLoad load(const std::string& owner) const;

 private:
  struct Text {
    std::string owner;
    std::vector<Token> tokens;
    StateQuery query;
    std::shared_ptr<Channel> channel;
  };

  void serve();
  // Sleeps until there are any. Gives none when the engine is to stop.
  std::vector<Text> take_texts();
  std::vector<Event> encode(const std::vector<Text>& texts);
  void deliver(const std::vector<Text>& texts, std::vector<Event> results, double seconds);

  Runner& runner_;
  const size_t queue_limit_;

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::deque<std::deque<Text>> lists_;  // none is empty
  bool is_running_ = false;
  std::map<std::string, Totals> totals_;  // by owner
  uint64_t finished_passes_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace lathe
