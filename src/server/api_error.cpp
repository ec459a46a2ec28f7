#include "server/api_error.h"
#include "base/mapped_file.h"
#include "device/device.h"

namespace lathe::server {

ApiError to_api_error(const std::exception& exception) {
  if (const auto* sent = dynamic_cast<const SentError*>(&exception)) return sent->error;
  ApiError error;
  error.message = exception.what();
  if (const auto* http_error = dynamic_cast<const HttpError*>(&exception)) {
    error.status = http_error->status;
    error.headers = http_error->headers;
  } else if (dynamic_cast<const QueueFull*>(&exception) != nullptr) {
    error.status = 429;
    error.headers = {{"retry-after", "1"}};
  } else if (dynamic_cast<const FileChanged*>(&exception) != nullptr ||
             dynamic_cast<const DeviceLost*>(&exception) != nullptr) {
    error.status = 503;
  } else if (const auto* request_error = dynamic_cast<const RequestError*>(&exception)) {
    error.status = 400;
    error.field = request_error->field();
    if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&exception)) {
      error.overflow = *overflow;
    }
  }
  return error;
}

HttpReply error_reply(const ApiError& error, const Json& body) {
  return {error.status, "application/json", dump_json(body), error.headers};
}

}  // namespace lathe::server
