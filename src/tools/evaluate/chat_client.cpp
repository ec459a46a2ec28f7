#include "tools/evaluate/chat_client.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/strings.h"

namespace lathe {
namespace {

constexpr size_t kLongestBody = size_t{16} << 20;
constexpr size_t kLongestComplaint = 300;
constexpr int kAttempts = 4;
constexpr size_t kShortestSecret = 8;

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

}  // namespace

ChatClient::ChatClient(Options options)
    : options_(std::move(options)),
      url_(options_.root + (options_.raw ? "/completions" : "/chat/completions")),
      client_({.whole_seconds = static_cast<long>(options_.timeout_seconds)}) {}

// A server that cannot list its models may still answer, so a failure is left for then.
const std::string& ChatClient::settle_model() {
  if (!options_.model.empty()) return options_.model;
  std::string body;
  if (send({options_.root + "/models"}, body)) return options_.model;
  const Json list = parse_body(body);
  const Json& name = json_at(list, "/data/0/id");
  if (name.is_string() && json_at(list, "/data").size() == 1) {
    options_.model = without_secret(name.get<std::string>(), options_.key);
  }
  return options_.model;
}

Completion ChatClient::complete(Json request) {
  if (!options_.model.empty()) request["model"] = options_.model;
  const Json document = post(dump_json(request));
  Completion completion;
  completion.cut_short = json_at(document, "/choices/0/finish_reason") == "length";
  const auto read = [&](const char* place, std::string& field) {
    const Json& words = json_at(document, place);
    if (words.is_string()) field = without_secret(words.get<std::string>(), options_.key);
  };
  read("/model", completion.model);
  read("/choices/0/message/reasoning", completion.reasoning);
  read("/choices/0/message/reasoning_content", completion.reasoning);
  const Json& text =
      json_at(document, options_.raw ? "/choices/0/text" : "/choices/0/message/content");
  // A model that spent all its tokens on reasoning has no content.
  if (text.is_null() && (completion.cut_short || !completion.reasoning.empty())) return completion;
  if (!text.is_string()) fail("{} did not answer with a completion in OpenAI's form", url_);
  completion.text = without_secret(text.get<std::string>(), options_.key);
  return completion;
}

std::optional<net::Failure> ChatClient::send(net::Request request, std::string& body) {
  request.headers.emplace_back("Content-Type: application/json");
  if (!options_.key.empty()) request.headers.push_back("Authorization: Bearer " + options_.key);
  std::optional<net::Failure> failure = client_.send(
      request, [&](std::string_view bytes) { return body.append(bytes).size() <= kLongestBody; });
  if (failure) failure->message = without_secret(failure->message, options_.key);
  return failure;
}

Json ChatClient::post(const std::string& request) {
  for (int attempt = 1;; ++attempt) {
    std::string body;
    const std::optional<net::Failure> failure = send({.url = url_, .body = request}, body);
    if (body.size() > kLongestBody) fail("{} sent more than {} bytes", url_, kLongestBody);
    if (failure && failure->kind == net::Failure::Kind::kUnanswered) {
      fail<TimeoutError>("{} gave no answer in {} s; raise --timeout", url_,
                         options_.timeout_seconds);
    }
    if (failure) fail("{}: {}", url_, failure->message);
    const long status = client_.status();
    if (status == 200) return parse_body(body);
    if ((status != 429 && status != 503) || attempt == kAttempts) refuse(status, body);
    using std::chrono::seconds;
    std::this_thread::sleep_for(std::clamp(client_.retry_after(), seconds(attempt), seconds(60)));
  }
}

// A server's words about a refused key often quote part of it, so they are left out.
void ChatClient::refuse(long status, const std::string& body) const {
  if (status == 401 || status == 403) {
    fail("{} answered HTTP {}; {}", url_, status, options_.key_remedy);
  }
  const Json document = parse_body(body);
  std::string complaint;
  for (const char* place : {"/error", "/error/message"}) {
    const Json& words = json_at(document, place);
    if (words.is_string())
      complaint = ": " + replaced(words.get<std::string>(), options_.key, "[key]");
  }
  fail("{} answered HTTP {}{}{}", url_, status, complaint.substr(0, kLongestComplaint),
       options_.model.empty() ? "; it may need " + options_.model_flag : "");
}

bool is_url(std::string_view name) {
  const std::string lower = ascii::lower_case(name);
  return lower.starts_with("http://") || lower.starts_with("https://");
}

std::string api_root(const std::string& url) {
  if (url.find_first_of("@?#") != std::string::npos) {
    fail<UsageError>("a server's URL may hold no password or query; pass keys with --api-key-env");
  }
  std::string root(without_trailing(url, "/"));
  for (const std::string_view route : {"/completions", "/chat"}) {
    if (root.ends_with(route)) root.resize(root.size() - route.size());
  }
  const auto slashes = std::ranges::count(root, '/');
  if (slashes < 2) fail<UsageError>("{} names no host", url);
  return slashes == 2 ? root + "/v1" : root;
}

std::string read_api_key(const std::string& variable) {
  if (variable.empty()) return "";
  const char* value = std::getenv(variable.c_str());
  std::string key(without_trailing(value != nullptr ? value : "", " \r\n"));
  // The message leaves the name out, since it may be a key given by mistake.
  if (key.empty() || std::ranges::any_of(key, [](unsigned char c) { return c < ' '; })) {
    fail<UsageError>("--api-key-env takes the name of an environment variable that holds a key");
  }
  return key;
}

std::string without_secret(std::string_view text, std::string_view key) {
  return replaced(text, key.size() < kShortestSecret ? "" : key, "[key]");
}

}  // namespace lathe
