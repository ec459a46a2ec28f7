#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/lathe.h"
#include "server/http.h"

namespace lathe::api {

struct CallEvent {
  std::string json;
  std::vector<float> floats = {};
  size_t width = 0;
  std::optional<std::string> text = {};  // read from the JSON once it is asked for
};

// One request of the library. To the server's routes it is a client's exchange, and what they send
// becomes its events. Any thread may call it.
class Call final : public server::Exchange {
 public:
  Call(std::string body, std::shared_ptr<const std::atomic<bool>> is_model_closed);

  // The caller's side. `next` throws what ended the request.
  lathe_status next(int timeout_ms);
  const CallEvent& event();
  const std::string& event_text();
  void cancel();

  // The model's side. `failure` is null if all went well.
  void send(CallEvent event);
  void end(std::exception_ptr failure);

  const server::HttpRequest& request() const override { return request_; }
  std::string take_body() override { return std::move(request_.body); }
  void reply(server::HttpReply reply) override { send({std::move(reply.body)}); }
  void open_stream(std::string_view /*content_type*/) override { is_streaming_ = true; }
  void write(std::string_view bytes) override;
  bool is_streaming() const override { return is_streaming_; }
  void add_reply_headers(server::Headers /*headers*/) override {}
  bool peer_gone() override { return is_cancelled_; }
  bool server_stopping() const override { return *is_model_closed_; }
  bool server_is_loopback() const override { return true; }

 private:
  CallEvent& current();

  server::HttpRequest request_;
  bool is_streaming_ = false;
  const std::shared_ptr<const std::atomic<bool>> is_model_closed_;
  std::atomic<bool> is_cancelled_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<CallEvent> events_;
  std::optional<CallEvent> current_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
};

}  // namespace lathe::api
