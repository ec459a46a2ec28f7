#include "api/call.h"

#include <nlohmann/json.hpp>

#include "api/status.h"
#include "server/fields.h"

namespace lathe::api {
namespace {

std::string text_of_event(const Json& json) {
  const server::Field event(json);
  for (const server::Field& choice : event["choices"]) {
    if (choice["index"].integer(0) != 0) continue;
    return choice["text"].text() + choice["delta"]["content"].text() +
           choice["message"]["content"].text();
  }
  return event["prompt"].text();
}

}  // namespace

Call::Call(std::string body, std::shared_ptr<const std::atomic<bool>> is_model_closed)
    : is_model_closed_(std::move(is_model_closed)) {
  request_.body = std::move(body);
}

lathe_status Call::next(int timeout_ms) {
  std::unique_lock lock(mutex_);
  current_.reset();
  const bool has_news = wait_until(changed_, lock, timeout_ms,
                                   [&] { return !events_.empty() || has_ended_ || is_cancelled_; });
  // Before the events, so that the outcome does not depend on how far the model had come.
  if (is_cancelled_) throw Refusal(LATHE_ERROR_CANCELLED, "the request was cancelled");
  if (*is_model_closed_) throw model_closed();
  if (!has_news) return LATHE_PENDING;
  if (events_.empty() && failure_) std::rethrow_exception(failure_);
  if (events_.empty()) return LATHE_DONE;
  current_ = std::move(events_.front());
  events_.pop_front();
  return LATHE_OK;
}

CallEvent& Call::current() {
  if (!current_) {
    throw Refusal(LATHE_ERROR_INVALID, "there is no event until lathe_next returns LATHE_OK");
  }
  return *current_;
}

const CallEvent& Call::event() {
  const std::lock_guard lock(mutex_);
  return current();
}

const std::string& Call::event_text() {
  const std::lock_guard lock(mutex_);
  CallEvent& event = current();
  if (!event.text) event.text = text_of_event(parse_json(event.json, "the event"));
  return *event.text;
}

void Call::cancel() {
  const std::lock_guard lock(mutex_);
  is_cancelled_ = true;
  changed_.notify_all();
}

void Call::send(CallEvent event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
  changed_.notify_all();
}

void Call::end(std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  failure_ = std::move(failure);
  changed_.notify_all();
}

// Each write is one server-sent event, and the last of a stream holds no JSON.
void Call::write(std::string_view bytes) {
  const size_t start = bytes.find('{');
  if (start != std::string_view::npos) {
    send({std::string(bytes.substr(start, bytes.rfind('}') + 1 - start))});
  }
}

}  // namespace lathe::api
