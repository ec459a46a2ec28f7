#include "net/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>

#include "base/error.h"
#include "base/modules.h"
#include "base/progress.h"

namespace lathe::net {
namespace {

constexpr long kConnectSeconds = 20;

struct Receiver {
  const HttpClient::Sink& sink;
  bool has_had_enough = false;
  std::exception_ptr failure = nullptr;  // must not unwind through libcurl
};

size_t receive_body(char* data, size_t /*unit*/, size_t size, void* context) {
  auto& receiver = *static_cast<Receiver*>(context);
  try {
    if (receiver.sink({data, size})) return size;
    receiver.has_had_enough = true;
  } catch (...) {
    receiver.failure = std::current_exception();
  }
  return 0;
}

// libcurl calls it about once a second while nothing arrives.
int poll_transfer(void* context, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
  auto& receiver = *static_cast<Receiver*>(context);
  try {
    ProgressWatch::poll();
    return 0;
  } catch (...) {
    receiver.failure = std::current_exception();
    return 1;
  }
}

// Empty if libcurl knows where they are. The wheel and the tarball bring a libcurl that knows only
// Debian's place, and certificates for a system that has none.
std::string trusted_certificates() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const char* bundle = std::getenv(variable);
    if (bundle != nullptr && *bundle != '\0') return bundle;
  }
  const std::filesystem::path own = bundled_path("ca-certificates.crt");
  if (!path_exists(own)) return "";
  for (const char* place :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem"}) {
    if (path_exists(place)) return place;
  }
  return own;
}

Failure transfer_failure(CURL* curl, CURLcode code, std::string_view detail) {
  const std::string cause(detail.empty() ? curl_easy_strerror(code) : detail);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    return {Failure::Kind::kUntrusted,
            cause + "; set CURL_CA_BUNDLE to a file of the certificates that you trust"};
  }
  long sent = 0;
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent);
  const bool is_unanswered = code == CURLE_OPERATION_TIMEDOUT && sent > 0;
  return {is_unanswered ? Failure::Kind::kUnanswered : Failure::Kind::kOther, cause};
}

}  // namespace

HttpClient::HttpClient(Timeouts timeouts) : curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) fail("libcurl could not start");
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "lathe/" LATHE_VERSION);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, timeouts.whole_seconds);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  if (timeouts.stall_seconds > 0) {
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
                     std::min(timeouts.stall_seconds, kConnectSeconds));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeouts.stall_seconds);
  }
  // It ignores SIGPIPE for the whole process meanwhile. The library's threads block that instead.
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, library_path != nullptr ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, poll_transfer);
  const std::string certificates = trusted_certificates();
  if (!certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, certificates.c_str());
}

std::optional<Failure> HttpClient::send(const Request& request, const Sink& sink) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line : request.headers) {
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  }
  std::array<char, CURL_ERROR_SIZE> detail{};
  Receiver receiver{sink};

  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (request.body) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body->size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body->data());
  } else {
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  }
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (code == CURLE_OK || receiver.has_had_enough) return std::nullopt;
  return transfer_failure(curl, code, detail.data());
}

long HttpClient::status() const {
  long code = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string HttpClient::header(const char* name) const {
  curl_header* found = nullptr;
  const CURLHcode code = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found);
  return code == CURLHE_OK ? found->value : "";
}

std::string HttpClient::redirect() const {
  const char* target = nullptr;
  curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &target);
  return target == nullptr ? "" : target;
}

std::chrono::seconds HttpClient::retry_after() const {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
  return std::chrono::seconds(seconds);
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&parsed](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return std::string(text == nullptr ? "" : text);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = part(CURLUPART_PORT);
  return fmt::format("{}://{}{}{}", scheme, part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

}  // namespace lathe::net
