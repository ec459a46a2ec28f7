#include "server/browser_guard.h"
#include "base/ascii.h"

#include <arpa/inet.h>

#include <algorithm>
#include <string>
#include <utility>

namespace lathe::server {
namespace {

using ascii::lower_case;

std::string_view without_port(std::string_view authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  const bool has_port = last != std::string_view::npos && authority[last] == ':';
  return has_port ? authority.substr(0, last) : authority;
}

bool is_loopback_name(std::string_view name) {
  if (name == "localhost" || name.ends_with(".localhost") || name == "[::1]") return true;
  in_addr address{};
  return name.starts_with("127.") && inet_pton(AF_INET, std::string(name).c_str(), &address) == 1;
}

bool is_listed(std::string_view lowered, std::span<const std::string> list) {
  return std::ranges::any_of(
      list, [&](const std::string& entry) { return lower_case(entry) == lowered; });
}

bool is_local_page(std::string_view origin, const HttpRequest& request) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const std::string_view authority = origin.substr(origin.find("//") + 2);
  const auto host = request.headers.find("host");
  return is_loopback_name(without_port(authority)) ||
         (host != request.headers.end() && authority == lower_case(host->second));
}

}  // namespace

void check_host(const HttpRequest& request, std::span<const std::string> names) {
  const auto host = request.headers.find("host");
  if (host == request.headers.end()) return;  // no browser leaves it out
  const std::string name = lower_case(without_port(host->second));
  if (is_loopback_name(name) || is_listed(name, names)) return;
  throw HttpError(403,
                  "the Host header is not a name of this server; use localhost or 127.0.0.1, or "
                  "add the name to --allowed-hosts");
}

Headers check_origin(const HttpRequest& request, std::span<const std::string> origins) {
  const auto header = request.headers.find("origin");
  if (header == request.headers.end()) return {};
  const std::string origin = lower_case(header->second);
  // An editor's web views have a new name each time, under a scheme that no site can have.
  const std::string any_of_scheme = origin.substr(0, origin.find("://")) + "://*";
  if (!is_local_page(origin, request) && !is_listed(origin, origins) &&
      !is_listed(any_of_scheme, origins) && !is_listed("*", origins)) {
    throw HttpError(403,
                    "the Origin header names another site, whose pages may not use this server "
                    "unless it is in --cors-origins");
  }
  return {{"access-control-allow-origin", header->second},
          {"access-control-expose-headers", "retry-after"},
          {"vary", "origin"}};
}

void check_unnamed_site(const HttpRequest& request, std::span<const std::string> origins) {
  const Headers& headers = request.headers;
  const auto has = [&](const char* name, std::string_view value) {
    return headers.contains(name) && headers.at(name) == value;
  };
  // Desktop apps that turn their web view's checks off send `cors` with no Origin. No site can.
  if (headers.contains("origin") || !has("sec-fetch-site", "cross-site") ||
      has("sec-fetch-mode", "cors") || is_listed("*", origins)) {
    return;
  }
  throw HttpError(403,
                  "another site made this request, by a link or an embedded address; to see the "
                  "reply, type the address into the browser");
}

std::optional<HttpReply> answer_preflight(const HttpRequest& request) {
  const Headers& asked = request.headers;
  if (request.method != "OPTIONS" || !asked.contains("origin") ||
      !asked.contains("access-control-request-method")) {
    return std::nullopt;
  }
  Headers granted{{"access-control-allow-methods", "GET, HEAD, POST, DELETE"},
                  {"access-control-max-age", "600"}};
  // Each SDK sends headers of its own, and a wildcard would not cover Authorization.
  if (const auto names = asked.find("access-control-request-headers"); names != asked.end()) {
    granted["access-control-allow-headers"] = names->second;
  }
  if (asked.contains("access-control-request-private-network")) {
    granted["access-control-allow-private-network"] = "true";
  }
  return HttpReply{200, "text/plain", "", std::move(granted)};
}

}  // namespace lathe::server
