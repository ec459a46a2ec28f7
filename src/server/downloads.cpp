#include "server/downloads.h"

#include <algorithm>

#include "base/log.h"
#include "base/progress.h"
#include "base/strings.h"
#include "host/model_paths.h"
#include "hub/names.h"
#include "hub/settings.h"
#include "hub/short_names.h"
#include "server/catalog.h"

namespace lathe::server {
namespace {

constexpr std::chrono::milliseconds kAcceptanceInterval{50};

class DownloadStopped : public std::exception {};

std::string repo_of(std::string_view name) { return hub::plain_name(hub::parse_name(name).repo); }

}  // namespace

Downloads::~Downloads() {
  std::unique_lock lock(mutex_);
  for (const Pointer& download : downloads_) download->must_stop = true;
  lock.unlock();
  for (const Pointer& download : downloads_) download->thread.join();
}

void Downloads::start(const std::string& name, Catalog& catalog,
                      const std::function<void()>& on_wait) {
  std::unique_lock lock(mutex_);
  const Pointer earlier = unfinished(name);
  if (earlier && earlier->status.stage == Stage::kRunning)
    throw HttpError(400, fmt::format("the model is already downloading: {}", name));
  make_room();
  const auto download = std::make_shared<Download>(Download{{++started_, name}});
  downloads_.reserve(downloads_.size() + 1);
  download->thread = std::thread(&Downloads::run, this, std::ref(*download), std::ref(catalog));
  downloads_.push_back(download);
  const Status& status = download->status;
  while (!changed_.wait_for(lock, kAcceptanceInterval,
                            [&] { return status.total > 0 || status.stage != Stage::kRunning; })) {
    lock.unlock();
    on_wait();
    lock.lock();
  }
  if (status.stage == Stage::kFailed && status.total == 0)
    throw HttpError(400, "the model cannot be downloaded: " + status.error);
}

bool Downloads::stop(std::string_view name) {
  std::unique_lock lock(mutex_);
  const Pointer download = unfinished(name);
  if (download) stop(*download, lock);
  return download != nullptr;
}

bool Downloads::discard(std::string_view name) {
  std::unique_lock lock(mutex_);
  const Pointer download = unfinished(name);
  if (!download) return false;
  const auto require_repo_at_rest = [&] {
    for (const Pointer& other : downloads_) {
      const Status& status = other->status;
      if (other == download || status.stage != Stage::kRunning) continue;
      if (repo_of(status.name) != repo_of(name)) continue;
      throw HttpError(409, status.name + " is downloading into the same folder; stop that first");
    }
  };
  require_repo_at_rest();
  stop(*download, lock);
  require_repo_at_rest();
  hub::remove_unfinished(hub::cache_root(), download->status.name);
  download->status.is_unfinished = false;
  return true;
}

std::vector<Downloads::Status> Downloads::statuses() const {
  const std::lock_guard lock(mutex_);
  return transformed(downloads_, &Download::status);
}

void Downloads::run(Download& download, Catalog& catalog) {
  Status& status = download.status;
  Stage stage = Stage::kFinished;
  std::string error;
  try {
    const ProgressWatch watch([&](const ProgressState& state) {
      const std::lock_guard lock(mutex_);
      if (download.must_stop) throw DownloadStopped();
      if (status.total != state.total) changed_.notify_all();
      status.done = state.done;
      status.total = state.total;
    });
    pull(status.name, {});
    catalog.scan();
  } catch (const DownloadStopped&) {
    stage = Stage::kStopped;
  } catch (const std::exception& failure) {
    stage = Stage::kFailed;
    error = failure.what();
  }
  const std::lock_guard lock(mutex_);
  if (stage == Stage::kFailed && status.total > 0)
    log::warning("the download of {} failed: {}", status.name, error);
  status.stage = stage;
  status.error = std::move(error);
  // One that never fetched a byte leaves an earlier attempt as it was.
  const bool has_acted = status.total > 0 || stage == Stage::kFinished;
  for (const Pointer& other : downloads_) {
    if (has_acted && hub::plain_name(other->status.name) == hub::plain_name(status.name))
      other->status.is_unfinished = false;
  }
  status.is_unfinished = has_acted && stage != Stage::kFinished;
  changed_.notify_all();
}

Downloads::Pointer Downloads::unfinished(std::string_view name) const {
  const auto found = std::find_if(downloads_.rbegin(), downloads_.rend(), [&](const Pointer& each) {
    return each->status.is_unfinished &&
           hub::plain_name(each->status.name) == hub::plain_name(name);
  });
  return found == downloads_.rend() ? nullptr : *found;
}

void Downloads::make_room() {
  const auto is_running = [](const Pointer& each) { return each->status.stage == Stage::kRunning; };
  if (static_cast<size_t>(std::ranges::count_if(downloads_, is_running)) >= kMostRunning) {
    throw HttpError(429, fmt::format("{} downloads are running; wait for one", kMostRunning),
                    {{"retry-after", "10"}});
  }
  if (downloads_.size() < kMostRemembered) return;
  const auto oldest = std::ranges::find_if_not(downloads_, is_running);
  (*oldest)->thread.join();
  downloads_.erase(oldest);
}

void Downloads::stop(Download& download, std::unique_lock<std::mutex>& lock) {
  download.must_stop = true;
  changed_.wait(lock, [&] { return download.status.stage != Stage::kRunning; });
}

}  // namespace lathe::server
