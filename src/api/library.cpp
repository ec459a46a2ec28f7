#include "api/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

#include "api/status.h"
#include "base/modules.h"

namespace lathe::api {
namespace {

constexpr size_t kLogLinesKept = 256;

std::atomic<Library*> current_library = nullptr;
// Goes on counting in a forked child, where the parent's handles must not mean anything.
std::atomic<uint64_t> last_handle = 0;

Refusal request_released() { return {LATHE_ERROR_CLOSED, "the request is released"}; }

// While it is loaded, since a relative path would not outlast a change of folder.
[[gnu::constructor]] void find_own_file() {
  Dl_info own{};
  if (dladdr(&last_handle, &own) == 0) return;
  std::error_code ignored;
  library_path = new std::filesystem::path(std::filesystem::canonical(own.dli_fname, ignored));
}

}  // namespace

Library::Library() : process_(getpid()) { log::divert(keep_log_line); }

Library& Library::get() {
  Library* known = current_library;
  if (known != nullptr && known->process_ == getpid()) return *known;
  if (known != nullptr && !known->host_.expired()) {
    throw Refusal(LATHE_ERROR_CLOSED,
                  "this process was forked while a model was open, and a model's threads do not "
                  "survive that; close all models before the fork, or start the process with "
                  "\"spawn\" or exec");
  }
  std::unique_ptr<Library> fresh(new Library());
  return current_library.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

lathe_model Library::open(std::string name, std::string options) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Host> host = host_.lock();
  if (!host) host_ = host = std::make_shared<Host>();
  const uint64_t id = ++last_handle;
  models_[id] = std::make_shared<OpenModel>(std::move(host), std::move(name), std::move(options));
  return {id};
}

lathe_request Library::submit(lathe_model model, Task task, std::string body) {
  std::shared_ptr<Call> call = find(model)->submit(std::move(task), std::move(body));
  const std::lock_guard lock(mutex_);
  const uint64_t id = ++last_handle;
  calls_[id] = std::move(call);
  return {id};
}

std::shared_ptr<OpenModel> Library::find(lathe_model model) {
  const std::lock_guard lock(mutex_);
  if (!models_.contains(model.id)) throw model_closed();
  return models_[model.id];
}

std::shared_ptr<Call> Library::find(lathe_request request) {
  const std::lock_guard lock(mutex_);
  if (!calls_.contains(request.id)) throw request_released();
  return calls_[request.id];
}

void Library::close(lathe_model model) {
  std::unique_lock lock(mutex_);
  const auto entry = models_.extract(model.id);
  lock.unlock();
  if (entry.empty()) throw model_closed();
  entry.mapped()->close();
}

void Library::release(lathe_request request) {
  const std::lock_guard lock(mutex_);
  const auto entry = calls_.extract(request.id);
  if (entry.empty()) throw request_released();
  entry.mapped()->cancel();
}

void Library::keep_log_line(log::Level level, std::string_view message) {
  if (level == log::Level::kDebug) return;
  Library& library = get();
  const std::lock_guard lock(library.log_mutex_);
  if (library.log_.size() == kLogLinesKept) library.log_.pop_front();
  library.log_.push_back({level, std::string(message)});
}

std::optional<Library::LogLine> Library::take_log_line() {
  const std::lock_guard lock(log_mutex_);
  if (log_.empty()) return std::nullopt;
  LogLine line = std::move(log_.front());
  log_.pop_front();
  return line;
}

}  // namespace lathe::api
