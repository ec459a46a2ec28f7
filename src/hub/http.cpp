#include "hub/http.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "base/ascii.h"
#include "base/log.h"
#include "base/progress.h"

namespace lathe::hub {
namespace {

constexpr int kMostRedirects = 10;
constexpr size_t kLongestIgnoredBody = 1 << 20;
constexpr int kMostRetries = 6;
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::chrono::seconds kLongestPause{300};  // the hub counts requests in such windows

}  // namespace

Http::Http(Connection connection)
    : connection_(std::move(connection)),
      origin_(net::origin_of(connection_.endpoint)),
      client_({.stall_seconds = connection_.stall_seconds}) {
  if (origin_.empty()) fail("HF_ENDPOINT must be an address such as https://huggingface.co");
}

long Http::get(std::string url, std::optional<ByteRange> range, const Sink& sink) {
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    perform(url, range, sink);
    const long code = status();
    if (code == 408 || code == 429 || code >= 500) {
      throw TransientError(fmt::format("{} answered HTTP {}", net::origin_of(url), code),
                           pause_asked_for());
    }
    url = client_.redirect();
    if (url.empty()) return code;
  }
  fail("{} redirected more than {} times", origin_, kMostRedirects);
}

void Http::perform(const std::string& url, std::optional<ByteRange> range, const Sink& sink) {
  const std::string origin = net::origin_of(url);
  if (origin.empty() || (origin_.starts_with("https:") && !origin.starts_with("https:"))) {
    fail("{} pointed to an insecure or malformed address, which was not followed", origin_);
  }
  net::Request request{url};
  if (!connection_.token.empty() && ascii::upper_case(origin) == ascii::upper_case(origin_)) {
    request.headers.push_back("Authorization: Bearer " + connection_.token);
  }
  if (range)
    request.headers.push_back(fmt::format("Range: bytes={}-{}", range->first, range->end - 1));
  size_t ignored = 0;
  const std::optional<net::Failure> failure = client_.send(request, [&](std::string_view bytes) {
    answered_ = true;
    if (status() == 200 || status() == 206) {
      sink(bytes);
    } else {
      ignored += bytes.size();
    }
    return ignored <= kLongestIgnoredBody;
  });
  answered_ = answered_ || status() != 0;
  if (!failure || ignored > 0) return;
  if (failure->kind == net::Failure::Kind::kUntrusted) fail("{}: {}", origin, failure->message);
  throw TransientError(fmt::format("{}: {}", origin, failure->message));
}

// The hub states the rest of its window as in `RateLimit: "api";r=0;t=55`, rounded down.
std::chrono::seconds Http::pause_asked_for() const {
  int64_t seconds = client_.retry_after().count();
  std::string limit = status() == 429 ? header("RateLimit") : "";
  std::erase(limit, ' ');
  if (const size_t at = limit.find(";t="); at != std::string::npos) {
    const int64_t stated = std::strtoll(&limit[at + 3], nullptr, 10);
    seconds = std::max(seconds, std::min<int64_t>(stated, kLongestPause.count()) + 1);
  }
  return std::chrono::seconds(std::min<int64_t>(seconds, kLongestPause.count() + 1));
}

void Backoff::wait(const TransientError& cause) {
  // A hub that has never answered is most likely out of reach, which should be said quickly.
  if (!http_.has_been_answered() && failures_ >= 1) {
    fail("cannot reach {}; check the network and HF_ENDPOINT, or use a model from `lathe list`",
         cause.what());
  }
  if (failures_ >= kMostRetries) fail("{}; run the command again to resume", cause.what());
  if (cause.retry_after.count() > 0) {
    log::warning("{}; trying again in {} s", cause.what(), cause.retry_after.count());
  } else if (http_.has_been_answered()) {
    log::warning("{}; trying again", cause.what());
  }
  ProgressWatch::sleep(
      std::max<std::chrono::milliseconds>(kFirstPause * (1 << failures_++), cause.retry_after));
}

std::string next_link(std::string_view header) {
  const size_t relation = std::min(header.find("rel=\"next\""), header.find("rel=next"));
  if (relation == std::string_view::npos) return "";
  const size_t open = header.rfind('<', relation);
  const size_t close = header.find('>', open);
  return close < relation ? std::string(header.substr(open + 1, close - open - 1)) : "";
}

}  // namespace lathe::hub
