#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/http.h"

// Keeps the pages that a user visits from using the server through the user's browser. All checks
// throw an `HttpError` with status 403. Letter case makes no difference.
namespace lathe::server {

// Against DNS rebinding: `Host` must be a loopback name or one of `names`, on any port.
void check_host(const HttpRequest& request, std::span<const std::string> names);

// `Origin`, which browsers add, must be the server itself, a page served on loopback, or one of
// `origins`, where "*" is any. Returns the CORS headers that let that page read the reply.
Headers check_origin(const HttpRequest& request, std::span<const std::string> origins);

// An image, a frame or a link on another site sends no `Origin`, yet its GET could load a model.
void check_unnamed_site(const HttpRequest& request, std::span<const std::string> origins);

// The reply to a browser that asks, with no key, whether a page may send a request. Nothing for
// any other request.
std::optional<HttpReply> answer_preflight(const HttpRequest& request);

}  // namespace lathe::server
