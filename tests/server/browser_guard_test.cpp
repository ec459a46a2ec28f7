#include "server/browser_guard.h"

#include "support/support.h"

namespace lathe::server {
namespace {

HttpRequest request_with(Headers headers) { return {"GET", "/", std::move(headers), ""}; }

TEST(BrowserGuard, HostMustBeLoopbackOrListed) {
  const std::vector<std::string> names{"Desk"};
  for (const char* host : {"localhost", "LocalHost:8080", "app.localhost:1", "127.0.0.1:8080",
                           "127.1.2.3", "[::1]", "[::1]:8080", "desk:8080"}) {
    EXPECT_NO_THROW(check_host(request_with({{"host", host}}), names)) << host;
  }
  for (const char* host : {"other.test", "localhost.other.test", "127.0.0.1.other.test:8080",
                           "notlocalhost", "128.0.0.1", ""}) {
    EXPECT_THROW(check_host(request_with({{"host", host}}), names), HttpError) << host;
  }
}

TEST(BrowserGuard, OriginMustBeLoopbackTheServerOrListed) {
  const std::vector<std::string> listed{"https://App.test"};
  const std::vector<std::string> any{"*"};
  const auto from = [](const char* origin) {
    return request_with({{"host", "desk.test:8080"}, {"origin", origin}});
  };
  for (const char* origin :
       {"http://desk.test:8080", "https://localhost", "http://[::1]:3000", "https://app.test"}) {
    EXPECT_EQ(check_origin(from(origin), listed).at("access-control-allow-origin"), origin);
  }
  for (const char* origin : {"null", "", "http://other.test", "http://desk.test:8081",
                             "http://localhost.other.test", "file://localhost", "http://app.test",
                             "https://app.test:1", "https://app.test.other.test"}) {
    EXPECT_THROW(check_origin(from(origin), listed), HttpError) << origin;
    EXPECT_NO_THROW(check_origin(from(origin), any)) << origin;
  }
}

}  // namespace
}  // namespace lathe::server
