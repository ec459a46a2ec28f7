#pragma once

#include <string_view>

#include "server/http.h"

// Keeps the pages that a user visits from using the server through the user's browser. Both checks
// throw an `HttpError` with status 403.
namespace lathe::server {

// For a server on loopback, against DNS rebinding: `Host` must be a loopback name, or the name
// that the server was told to listen on.
void check_host(const HttpRequest& request, std::string_view listening_host);

// `Origin`, which browsers add, must be the server itself or a page served on loopback.
void check_origin(const HttpRequest& request);

}  // namespace lathe::server
