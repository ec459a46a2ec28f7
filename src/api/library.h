#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "api/open_model.h"
#include "base/log.h"

namespace lathe::api {

// What a process's handles stand for, and its log. Any thread may call it.
class Library {
 public:
  struct LogLine {
    log::Level level;
    std::string text;
  };

  // This process's. It is never destroyed, since models may be running when the process ends.
  // Throws in a child that was forked while a model was open: any lock may be held for good there.
  static Library& get();

  lathe_model open(std::string name, std::string options);
  lathe_request submit(lathe_model model, Task task, std::string body);
  // Each throws unless the handle is open.
  std::shared_ptr<OpenModel> find(lathe_model model);
  std::shared_ptr<Call> find(lathe_request request);
  void close(lathe_model model);
  void release(lathe_request request);

  std::optional<LogLine> take_log_line();

 private:
  Library();
  static void keep_log_line(log::Level level, std::string_view message);

  const pid_t process_;
  std::mutex mutex_;
  std::weak_ptr<Host> host_;  // goes with the last model, and its threads with it
  std::map<uint64_t, std::shared_ptr<OpenModel>> models_;
  std::map<uint64_t, std::shared_ptr<Call>> calls_;
  std::mutex log_mutex_;
  std::deque<LogLine> log_;
};

}  // namespace lathe::api
