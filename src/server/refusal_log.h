#pragma once

#include "server/api_error.h"
#include "server/http.h"
#include "server/route.h"

namespace lathe::server {

// Logs the route, the status and the reason of a refusal, and none of the request's own text.
// `route` is null if the path has none.
void log_refusal(const HttpRequest& request, const Route* route, const ApiError& error);

}  // namespace lathe::server
