#include "server/api_error.h"

namespace lathe::server {

ApiError to_api_error(const std::exception& exception) {
  ApiError error;
  error.message = exception.what();
  if (const auto* http_error = dynamic_cast<const HttpError*>(&exception)) {
    error.status = http_error->status();
    error.headers = http_error->headers();
  } else if (const auto* request_error = dynamic_cast<const RequestError*>(&exception)) {
    error.status = 400;
    error.field = request_error->field();
    if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&exception)) {
      error.overflow = *overflow;
    }
  }
  return error;
}

}  // namespace lathe::server
