#include "server/browser_guard.h"

#include <arpa/inet.h>

#include <cctype>
#include <string>

namespace lathe::server {
namespace {

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = std::tolower(static_cast<unsigned char>(letter));
  return lowered;
}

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

}  // namespace

void check_host(const HttpRequest& request, std::string_view listening_host) {
  const auto host = request.headers.find("host");
  if (host == request.headers.end()) return;  // no browser leaves it out
  const std::string name = lower_case(without_port(host->second));
  if (is_loopback_name(name) || name == lower_case(listening_host)) return;
  throw HttpError(403,
                  "the Host header does not name this machine's loopback; use localhost or "
                  "127.0.0.1, or start the server with another --host");
}

void check_origin(const HttpRequest& request) {
  const auto header = request.headers.find("origin");
  if (header == request.headers.end()) return;
  const std::string origin = lower_case(header->second);
  const auto host = request.headers.find("host");
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!origin.starts_with(scheme)) continue;
    const std::string_view authority = std::string_view(origin).substr(scheme.size());
    if (is_loopback_name(without_port(authority))) return;
    if (host != request.headers.end() && authority == lower_case(host->second)) return;
  }
  throw HttpError(403, "the Origin header names another site, whose pages may not use this server");
}

}  // namespace lathe::server
