#pragma once

#include <exception>
#include <optional>
#include <string>

#include "base/json.h"
#include "engine/request.h"
#include "server/http.h"

namespace lathe::server {

// A failure as every API sees it. Each API writes it in its own shape.
struct ApiError {
  int status = 500;
  std::string message;
  std::string field;  // empty if no one field is at fault
  std::optional<ContextOverflow> overflow;
  Headers headers;
  bool is_sent = false;
};

// A failure with which a route has ended its stream already.
struct SentError : Error {
  explicit SentError(ApiError sent) : Error(sent.message), error(std::move(sent)) {
    error.is_sent = true;
  }

  ApiError error;
};

// What the request got wrong is a 4xx, which clients do not retry; anything unforeseen is a 500.
ApiError to_api_error(const std::exception& exception);

// `body` with the error's status and headers.
HttpReply error_reply(const ApiError& error, const Json& body);

}  // namespace lathe::server
