#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "api/call.h"
#include "api/tasks.h"
#include "flags/serve_model_flags.h"

namespace lathe::api {

// A model of the library, with the threads that load it and answer its requests. Any thread may
// call it.
class OpenModel {
 public:
  // Starts to load.
  OpenModel(std::shared_ptr<Host> host, std::string name, std::string options);
  ~OpenModel() { close(); }

  // Whether it is loaded by then. Throws what loading threw, or if it is closed.
  bool wait(int timeout_ms);
  lathe_progress progress();
  // These two wait until it is loaded.
  const server::Service& service();
  const ModelFacts& facts();

  std::shared_ptr<Call> submit(Task task, std::string body);
  // Waits for its threads. Its memory goes with the last that holds it.
  void close();

 private:
  struct Work {
    Task task;
    std::shared_ptr<Call> call;
  };

  void load(std::string name, const std::string& options);
  void keep_answering();
  void answer(const Work& work);

  const std::shared_ptr<Host> host_;
  const std::shared_ptr<std::atomic<bool>> is_closed_ = std::make_shared<std::atomic<bool>>();
  // The loader sets these before `has_loaded_`.
  ServedModelFlags flags_;  // whose temporary files the engine may read
  std::unique_ptr<server::Models> models_;
  server::ModelPointer served_;
  std::optional<server::Service> service_;

  std::mutex mutex_;
  std::condition_variable loaded_;
  std::condition_variable has_work_;
  lathe_progress progress_{};
  bool has_loaded_ = false;  // or has failed to
  std::exception_ptr failure_;
  std::deque<Work> waiting_;
  size_t most_threads_;
  size_t idle_threads_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace lathe::api
