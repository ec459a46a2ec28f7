#include <curl/curl.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "base/json.h"
#include "evaluate/gate/answers.h"
#include "evaluate/gate/respondent.h"

namespace lathe::gate {
namespace {

constexpr size_t kLongestBody = size_t{16} << 20;
constexpr size_t kLongestComplaint = 300;
constexpr int kAttempts = 4;
// Shorter keys are placeholders such as "none", which an honest reply may contain.
constexpr size_t kShortestSecret = 8;

size_t append_body(char* data, size_t /*unit*/, size_t size, void* context) {
  auto& body = *static_cast<std::string*>(context);
  if (body.size() + size > kLongestBody) return 0;
  body.append(data, size);
  return size;
}

const Json& json_at(const Json& document, const char* pointer) {
  static const Json missing;
  const Json::json_pointer path(pointer);
  return document.contains(path) ? document.at(path) : missing;
}

// Null unless the body is JSON. The parser's own message could quote it.
Json parse_body(const std::string& body) {
  try {
    return parse_json(body, "the reply");
  } catch (const Error&) {
    return nullptr;
  }
}

class RemoteRespondent final : public Respondent {
 public:
  explicit RemoteRespondent(const Side& side)
      : endpoint_(side.endpoint),
        raw_(side.raw),
        url_(endpoint_.url + (raw_ ? "/completions" : "/chat/completions")),
        key_(read_api_key(endpoint_)) {
    if (!curl_) fail("libcurl could not start");
    add_header("Content-Type: application/json");
    if (!key_.empty()) add_header("Authorization: Bearer " + key_);
    CURL* curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "lathe/" LATHE_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(endpoint_.timeout_seconds));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_body);
    if (const char* bundle = std::getenv("CURL_CA_BUNDLE"); bundle != nullptr && *bundle != '\0') {
      curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    }
  }

  std::future<Response> ask(const Question& question) override {
    return std::async(std::launch::deferred,
                      [this, request = request_for(question)] { return read(post(request)); });
  }

 private:
  void add_header(const std::string& header) {
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  }

  std::string request_for(const Question& question) const {
    Json request{{"temperature", 0}, {"max_tokens", question.max_tokens}, {"stream", false}};
    if (!endpoint_.model_name.empty()) request["model"] = endpoint_.model_name;
    if (!question.stop.empty()) request["stop"] = question.stop;
    if (raw_) {
      request["prompt"] = question.prompt;
    } else {
      request["messages"] = Json::array({{{"role", "user"}, {"content", question.prompt}}});
    }
    return dump_json(request);
  }

  // Follows no redirect, so the key goes to this address and no other.
  Json post(const std::string& request) {
    CURL* curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.c_str());
    for (int attempt = 1;; ++attempt) {
      std::string body;
      curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
      const CURLcode code = curl_easy_perform(curl);
      if (code == CURLE_WRITE_ERROR) fail("{} sent more than {} bytes", url_, kLongestBody);
      if (code != CURLE_OK) fail("{}: {}", url_, curl_easy_strerror(code));
      long status = 0;
      curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
      if (status == 200) return parse_body(body);
      if ((status != 429 && status != 503) || attempt == kAttempts) refuse(status, body);
      curl_off_t asked = 0;
      curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &asked);
      std::this_thread::sleep_for(std::chrono::seconds(std::clamp<curl_off_t>(asked, attempt, 60)));
    }
  }

  // A server's words about a refused key often quote part of it, so they are left out.
  [[noreturn]] void refuse(long status, const std::string& body) const {
    if (status == 401 || status == 403) {
      fail("{} answered HTTP {}; name the variable that holds its key with --api-key-env", url_,
           status);
    }
    const Json document = parse_body(body);
    std::string complaint;
    for (const char* place : {"/error", "/error/message"}) {
      const Json& words = json_at(document, place);
      if (words.is_string()) complaint = ": " + without_key(words.get<std::string>());
    }
    fail("{} answered HTTP {}{}{}", url_, status, complaint.substr(0, kLongestComplaint),
         endpoint_.model_name.empty() ? "; it may need --model-name" : "");
  }

  Response read(const Json& document) const {
    const Json& text = json_at(document, raw_ ? "/choices/0/text" : "/choices/0/message/content");
    const bool cut_short = json_at(document, "/choices/0/finish_reason") == "length";
    // A model that spent all its tokens on reasoning has no content.
    if (text.is_null() && cut_short) return {"", true, {}};
    if (!text.is_string()) fail("{} did not answer with a completion in OpenAI's form", url_);
    const auto reply = text.get<std::string>();
    return {key_.size() < kShortestSecret ? reply : without_key(reply), cut_short, {}};
  }

  std::string without_key(std::string_view text) const {
    std::string shown;
    for (size_t at = 0; !key_.empty() && (at = text.find(key_)) != std::string_view::npos;) {
      shown.append(text.substr(0, at)).append("[key]");
      text.remove_prefix(at + key_.size());
    }
    return shown.append(text);
  }

  Endpoint endpoint_;
  bool raw_;
  std::string url_;
  std::string key_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::unique_ptr<Respondent> connect_respondent(const Side& side) {
  return std::make_unique<RemoteRespondent>(side);
}

bool is_url(const std::string& name) {
  const std::string plain = normalize_answer(name);
  return plain.starts_with("http://") || plain.starts_with("https://");
}

std::string api_root(const std::string& url) {
  if (url.find_first_of("@?#") != std::string::npos) {
    fail<UsageError>("a server's URL may hold no password or query; pass keys with --api-key-env");
  }
  std::string root = url.substr(0, url.find_last_not_of('/') + 1);
  for (const std::string_view route : {"/completions", "/chat"}) {
    if (root.ends_with(route)) root.resize(root.size() - route.size());
  }
  const auto slashes = std::count(root.begin(), root.end(), '/');
  if (slashes < 2) fail<UsageError>("{} names no host", url);
  return slashes == 2 ? root + "/v1" : root;
}

std::string read_api_key(const Endpoint& endpoint) {
  if (endpoint.key_variable.empty()) return "";
  const char* value = std::getenv(endpoint.key_variable.c_str());
  std::string key = value != nullptr ? value : "";
  key.erase(key.find_last_not_of(" \r\n") + 1);
  // The message leaves the name out, since it may be a key given by mistake.
  if (key.empty() || std::any_of(key.begin(), key.end(), [](unsigned char c) { return c < ' '; })) {
    fail<UsageError>("--api-key-env takes the name of an environment variable that holds a key");
  }
  return key;
}

}  // namespace lathe::gate
