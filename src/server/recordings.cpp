#include "server/recordings.h"

#include <algorithm>
#include <vector>

#include "engine/request.h"

namespace lathe::server {
namespace {

using Stage = Recording::Stage;

constexpr size_t kLongestRead = size_t{64} << 10;

}  // namespace

Recording::Status Recording::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Recording::reach(Stage stage) {
  const std::lock_guard lock(mutex_);
  if (stage <= status_.stage) return;
  status_.stage = stage;
  if (stage == Stage::kEnded) {
    status_.ended_at = std::chrono::system_clock::now();
    bytes_ = bytes_.substr(bytes_.size() - (status_.size - status_.first));
  }
  changed_.notify_all();
}

void Recording::append(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  bytes_ += bytes;
  status_.size += bytes.size();
  status_.first = status_.size - std::min(status_.size, most_bytes_);
  // Seldom, because this moves all that is kept.
  if (bytes_.size() > most_bytes_ + most_bytes_ / 8) bytes_.erase(0, bytes_.size() - most_bytes_);
  changed_.notify_all();
}

std::string Recording::read(size_t offset, std::chrono::milliseconds patience) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience,
                    [&] { return offset != status_.size || status_.stage >= Stage::kEnded; });
  if (offset < status_.first || offset > status_.size) {
    throw RequestError("from", fmt::format("from must be between {} and {}, the part of the stream "
                                           "that is kept; otherwise send the request again",
                                           status_.first, status_.size));
  }
  return bytes_.substr(bytes_.size() - (status_.size - offset), kLongestRead);
}

Recordings::Pointer Recordings::begin(const Name& name) {
  const std::lock_guard lock(mutex_);
  return recordings_[name] = std::make_shared<Recording>(limits_.stream_bytes);
}

void Recordings::end(const Name& name, const Pointer& recording) {
  const std::lock_guard lock(mutex_);
  const auto found = recordings_.find(name);
  const bool is_named = found != recordings_.end() && found->second == recording;
  if (is_named && recording->status().stage == Stage::kWaiting) recordings_.erase(found);
  recording->reach(Stage::kEnded);
  forget_old();
}

bool Recordings::has(const Name& name, const Pointer& recording) {
  const std::lock_guard lock(mutex_);
  const auto found = recordings_.find(name);
  return found != recordings_.end() && found->second == recording;
}

Recordings::Pointer Recordings::find(const Name& name) {
  const std::lock_guard lock(mutex_);
  const auto found = recordings_.find(name);
  const bool is_kept = found != recordings_.end() && !has_expired(found->second->status());
  return is_kept ? found->second : nullptr;
}

std::map<std::string, Recordings::Pointer> Recordings::find_all(const Name& name,
                                                                std::string_view separator) {
  const std::lock_guard lock(mutex_);
  std::map<std::string, Pointer> found;
  for (auto at = recordings_.lower_bound(name); at != recordings_.end(); ++at) {
    const std::string_view id = at->first.id;
    if (at->first.client != name.client || !id.starts_with(name.id)) break;
    if (id != name.id && !id.substr(name.id.size()).starts_with(separator)) continue;
    if (!has_expired(at->second->status())) found.emplace(id, at->second);
  }
  return found;
}

void Recordings::cancel(const Name& name) {
  const std::lock_guard lock(mutex_);
  if (const auto node = recordings_.extract(name)) node.mapped()->reach(Stage::kCancelled);
}

bool Recordings::has_expired(const Recording::Status& status) const {
  return status.stage == Stage::kEnded &&
         std::chrono::system_clock::now() - status.ended_at >= limits_.ended_time;
}

void Recordings::forget_old() {
  std::vector<std::pair<Recording::Status, decltype(recordings_)::iterator>> ended;
  for (auto at = recordings_.begin(); at != recordings_.end(); ++at) {
    const Recording::Status status = at->second->status();
    if (status.stage == Stage::kEnded) ended.emplace_back(status, at);
  }
  std::ranges::sort(ended, std::greater(), [](const auto& each) { return each.first.ended_at; });
  size_t bytes = 0;
  size_t count = 0;
  for (const auto& [status, at] : ended) {
    bytes += status.size - status.first;
    if (++count > limits_.ended_streams || bytes > limits_.ended_bytes || has_expired(status))
      recordings_.erase(at);
  }
}

Recorder::Recorder(Exchange& real, Recordings& recordings, Recordings::Name name)
    : real_(real),
      recordings_(recordings),
      name_(std::move(name)),
      recording_(recordings.begin(name_)) {
  parsed_body = std::move(real.parsed_body);
}

void Recorder::open_stream(std::string_view content_type) {
  streaming_ = true;
  recording_->reach(Stage::kOpen);
  pass_on(&Exchange::open_stream, content_type);
}

void Recorder::write(std::string_view bytes) {
  recording_->append(bytes);
  pass_on(&Exchange::write, bytes);
}

bool Recorder::peer_gone() {
  has_lost_real_peer_ = has_lost_real_peer_ || real_.peer_gone();
  return has_lost_real_peer_ && !recordings_.has(name_, recording_);
}

bool Recorder::is_cancelled() const { return recording_->status().stage == Stage::kCancelled; }

void Recorder::pass_on(void (Exchange::*send)(std::string_view), std::string_view text) {
  try {
    if (!has_lost_real_peer_) (real_.*send)(text);
  } catch (const PeerGone&) {
    has_lost_real_peer_ = true;
  }
}

}  // namespace lathe::server
