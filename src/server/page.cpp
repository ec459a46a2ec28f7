
#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "base/embedded_file.h"
#include "base/strings.h"
#include "server/route.h"
#include "server/server.h"

namespace lathe::server::page {
namespace {

constexpr std::array kFiles{
#include "page_files.inc"
};

constexpr std::string_view kIndex = "/index.html";

// The page may load only its own files, and the browser refuses to parse any string as HTML.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

constexpr std::string_view content_type(std::string_view path) {
  if (path.ends_with(".html")) return "text/html; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".svg")) return "image/svg+xml";
  return {};
}

constexpr bool has_content_type(const EmbeddedFile& file) {
  return !content_type(file.path).empty();
}
static_assert(std::ranges::all_of(kFiles, has_content_type),
              "a file in web/ has an extension that content_type does not know");

HttpReply file_reply(std::string_view path, const Site& site) {
  if (site.options.hides_page) throw HttpError(404, "the chat page is off (--no-webui)");
  const auto is_named = [&](const EmbeddedFile& file) { return file.path == path; };
  const auto* file = std::ranges::find_if(kFiles, is_named);
  if (file == kFiles.end()) throw HttpError(404, "the chat page has no such file");
  return {200,
          std::string(content_type(path)),
          std::string(file->bytes),
          {{"cache-control", "no-cache"},
           {"content-security-policy", kPolicy},
           {"referrer-policy", "no-referrer"},
           {"x-content-type-options", "nosniff"}}};
}

void send_file(const Site& site, Exchange& exchange) {
  exchange.reply(file_reply(exchange.request().path, site));
}

// Ollama's clients probe the root, and some look for these very words.
void send_root(const Site& site, Exchange& exchange) {
  const Headers& headers = exchange.request().headers;
  const auto accept = headers.find("accept");
  const bool wants_page = accept != headers.end() && contains(accept->second, "text/html");
  HttpReply reply = wants_page
                        ? file_reply(kIndex, site)
                        : HttpReply{200, "text/plain; charset=utf-8", "Ollama is running", {}};
  reply.headers["vary"] = "Accept";
  exchange.reply(std::move(reply));
}

constexpr auto kRoutes = [] {
  std::array<Route, kFiles.size()> table{};
  for (size_t i = 0; i < kFiles.size(); ++i) {
    const bool is_index = kFiles[i].path == kIndex;
    table[i] = {"GET", is_index ? "/" : kFiles[i].path, is_index ? send_root : send_file,
                openai::send_error};
  }
  return table;
}();

}  // namespace

std::span<const Route> routes() { return kRoutes; }

}  // namespace lathe::server::page
