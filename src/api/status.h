#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <string>

#include "api/lathe.h"

namespace lathe::api {

// A failure that has a status of its own. It is no `Error`, so that nothing below recovers from it.
struct Refusal : std::exception {
  Refusal(lathe_status code, std::string why) : status(code), message(std::move(why)) {}
  const char* what() const noexcept override { return message.c_str(); }

  lathe_status status;
  std::string message;
};

inline Refusal model_closed() { return {LATHE_ERROR_CLOSED, "the model is closed"}; }

// Whether `is_reached` came to hold in time. A negative timeout never passes.
template <class Condition>
bool wait_until(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                int timeout_ms, const Condition& is_reached) {
  if (timeout_ms >= 0)
    return changed.wait_for(lock, std::chrono::milliseconds(timeout_ms), is_reached);
  changed.wait(lock, is_reached);
  return true;
}

}  // namespace lathe::api
