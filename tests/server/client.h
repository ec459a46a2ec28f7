#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace lathe::test {

// Raw bytes to and from a server that the test has started on loopback.
class Client {
 public:
  explicit Client(uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
      fail_system("cannot connect");
    }
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close(socket_); }

  void send(std::string_view bytes) const {
    if (::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0) fail_system("cannot send");
  }

  // Everything up to and including `marker`.
  std::string read_through(std::string_view marker) {
    while (unread_.find(marker) == std::string::npos) {
      if (!receive()) fail("the server closed after: {}", unread_);
    }
    std::string text = unread_.substr(0, unread_.find(marker) + marker.size());
    unread_.erase(0, text.size());
    return text;
  }

  std::string read_until_closed() {
    while (receive()) {
    }
    return std::exchange(unread_, {});
  }

 private:
  bool receive() {
    constexpr int kPatienceMilliseconds = 30'000;
    pollfd watched{socket_, POLLIN, 0};
    if (poll(&watched, 1, kPatienceMilliseconds) != 1) fail("silence after: {}", unread_);
    std::array<char, 4096> buffer{};
    const ssize_t count = recv(socket_, buffer.data(), buffer.size(), 0);
    if (count < 0) fail_system("cannot receive");
    unread_.append(buffer.data(), count);
    return count > 0;
  }

  int socket_;
  std::string unread_;
};

inline std::string post(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

}  // namespace lathe::test
