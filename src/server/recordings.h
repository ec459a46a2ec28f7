#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "server/http.h"

// Streams that go on without their client, so that it can come back for the rest.
namespace lathe::server {

struct RecordingLimits {
  size_t stream_bytes = size_t{8} << 20;  // a longer stream loses its start
  size_t ended_bytes = size_t{64} << 20;  // this and the next are of all that have ended
  size_t ended_streams = 1024;
  std::chrono::milliseconds ended_time = std::chrono::seconds(300);
};

// The bytes of one stream. Any thread may call it.
class Recording {
 public:
  enum class Stage { kWaiting, kOpen, kEnded, kCancelled };
  struct Status {
    Stage stage = Stage::kWaiting;
    size_t first = 0;  // the bytes from this offset up to `size` are kept
    size_t size = 0;
    std::chrono::system_clock::time_point started_at = std::chrono::system_clock::now();
    std::chrono::system_clock::time_point ended_at = {};
  };

  explicit Recording(size_t most_bytes) : most_bytes_(most_bytes) {}

  Status status() const;
  // Stages only advance.
  void reach(Stage stage);
  void append(std::string_view bytes);
  // Some bytes from `offset` on, or none if none came in time. Throws unless that offset is kept.
  std::string read(size_t offset, std::chrono::milliseconds patience) const;

 private:
  const size_t most_bytes_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Status status_;
  std::string bytes_;  // up to `status_.size`; they may begin before `status_.first`
};

// Recordings, by the names that their clients chose. Any thread may call it.
class Recordings {
 public:
  using Pointer = std::shared_ptr<Recording>;
  struct Name {
    std::string client;  // the identity of its API key
    std::string id;

    bool operator<(const Name& other) const {
      return std::tie(client, id) < std::tie(other.client, other.id);
    }
  };

  explicit Recordings(RecordingLimits limits = {}) : limits_(limits) {}

  // It takes the name from any earlier one.
  Pointer begin(const Name& name);
  // One whose stream never opened is forgotten.
  void end(const Name& name, const Pointer& recording);
  bool has(const Name& name, const Pointer& recording);
  // Null if there is none.
  Pointer find(const Name& name);
  // By id: that one, and those whose ids go on from its id with `separator`.
  std::map<std::string, Pointer> find_all(const Name& name, std::string_view separator);
  void cancel(const Name& name);

 private:
  bool has_expired(const Recording::Status& status) const;
  void forget_old();

  const RecordingLimits limits_;
  std::mutex mutex_;
  std::map<Name, Pointer> recordings_;
};

// Records a stream, and passes it on to the real peer for as long as that listens. Its own peer
// stays for as long as the real one does, or the recording can be found.
class Recorder final : public Exchange {
 public:
  Recorder(Exchange& real, Recordings& recordings, Recordings::Name name);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() override { recordings_.end(name_, recording_); }

  bool has_lost_real_peer() const { return has_lost_real_peer_; }

  const HttpRequest& request() const override { return real_.request(); }
  std::string take_body() override { return real_.take_body(); }
  void reply(HttpReply reply) override { real_.reply(std::move(reply)); }
  void open_stream(std::string_view content_type) override;
  void write(std::string_view bytes) override;
  bool is_streaming() const override { return streaming_; }
  void add_reply_headers(Headers headers) override { real_.add_reply_headers(std::move(headers)); }
  bool peer_gone() override;
  bool is_cancelled() const override;
  bool server_stopping() const override { return real_.server_stopping(); }
  bool server_is_loopback() const override { return real_.server_is_loopback(); }

 private:
  void pass_on(void (Exchange::*send)(std::string_view), std::string_view text);

  Exchange& real_;
  Recordings& recordings_;
  const Recordings::Name name_;
  const Recordings::Pointer recording_;
  bool streaming_ = false;
  bool has_lost_real_peer_ = false;
};

}  // namespace lathe::server
