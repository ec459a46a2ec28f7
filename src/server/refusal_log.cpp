#include "server/refusal_log.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/log.h"
#include "base/strings.h"

namespace lathe::server {
namespace {

constexpr size_t kMostLoggedSegments = 8;

// Segments of the routes that other servers have.
constexpr std::string_view kForeignSegments =
    "audio batches control favicon.ico files generations images "
    "moderations push realtime speech tools "
    "transcriptions tts v0";

bool is_known_segment(std::string_view segment) {
  const auto has_it = [&](const Route& route) {
    return is_among(segment, split_at(route.path, '/'));
  };
  return is_in_list(segment, kForeignSegments) || std::ranges::any_of(api_routes(), has_it);
}

// A path may hold anything, such as a key. Its known words show a wrong base URL: /v1/v1/models.
std::string masked_path(std::string_view path) {
  const std::vector<std::string_view> segments = split_at(path, '/');
  std::string masked;
  for (size_t i = 0; i < std::min(segments.size(), kMostLoggedSegments); ++i) {
    masked.append(i == 0 ? "" : "/").append(is_known_segment(segments[i]) ? segments[i] : "*");
  }
  return masked;
}

// A message gives its own words first. What a request, a template or a parser said follows one of
// these marks.
std::string without_quoted_text(std::string_view message, std::string_view field) {
  const bool has_label = !field.empty() && message.starts_with(fmt::format("{}: ", field));
  size_t end = message.size();
  for (const std::string_view mark : {"\"", "`", " '", ": ", " the name "}) {
    end = std::min(end, message.find(mark, has_label ? field.size() + 1 : 0));
  }
  if (end == message.size()) return std::string(message);
  return fmt::format("{} [the reply has the rest]", trimmed(message.substr(0, end)));
}

}  // namespace

void log_refusal(const HttpRequest& request, const Route* route, const ApiError& error) {
  const bool is_known_method = is_in_list(request.method, "GET HEAD POST PUT PATCH DELETE OPTIONS");
  const std::string path = route != nullptr ? std::string(route->path) : masked_path(request.path);
  const std::string subject =
      is_known_method ? fmt::format("{} {}", request.method, path) : "a request";
  if (error.status == 500) return log::error("{} failed: {}", subject, error.message);
  const std::string reason = route == nullptr && error.status == 404
                                 ? "there is no such route"
                                 : without_quoted_text(error.message, error.field);
  // Supervisors ask these again and again while the model loads.
  const bool is_poll = error.status == 503 && request.method != "POST";
  log::write(is_poll ? log::Level::kDebug : log::Level::kInfo,
             fmt::format("refused {} with status {}: {}", subject, error.status, reason));
}

}  // namespace lathe::server
