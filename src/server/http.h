#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

// HTTP/1.1 with a thread for each connection. Only http.cpp sees Beast, which is slow to compile.
namespace lathe::server {

struct HttpLimits {
  size_t header_bytes = size_t{32} << 10;
  size_t body_bytes = size_t{64} << 20;
  size_t held_bodies = 8;  // all connections together hold at most this many times `body_bytes`
  size_t connections = 256;
  std::chrono::milliseconds idle_time = std::chrono::seconds(75);  // between requests
  // For a whole request to arrive, or for the peer to take one write.
  std::chrono::milliseconds transfer_time = std::chrono::seconds(60);
};

// Names are in lower case. The values of a repeated header are joined by commas.
using Headers = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method;
  std::string path;  // without the query
  Headers headers;
  std::string body;
  std::string query = {};
};

struct HttpReply {
  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
};

// A failure that has a status of its own.
struct HttpError : Error {
  HttpError(int code, const std::string& message, Headers added = {})
      : Error(message), status(code), headers(std::move(added)) {}

  int status;
  Headers headers;
};

// Unwinds a handler whose client has left or has stopped reading.
class PeerGone : public std::exception {};

// A request and the way to answer it: one `reply`, or `open_stream` and any number of `write`s.
// Opening an open stream does nothing. Each of the three may throw `PeerGone`. A stream ends when
// the handler returns.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const HttpRequest& request() const = 0;
  virtual std::string take_body() = 0;
  // For a body that `HttpHandler::reads_body_itself`, which may have any size.
  virtual void read_body_in_pieces(const std::function<void(std::string_view)>& visit) {
    visit(take_body());
  }
  virtual void reply(HttpReply reply) = 0;
  virtual void open_stream(std::string_view content_type) = 0;
  virtual void write(std::string_view bytes) = 0;
  virtual bool is_streaming() const = 0;
  // For this request's reply, whoever sends it.
  virtual void add_reply_headers(Headers headers) = 0;

  // Never blocks. A peer that has closed its sending side counts as gone.
  virtual bool peer_gone() = 0;
  virtual bool is_cancelled() const { return false; }  // by another request of its client's
  virtual bool server_stopping() const = 0;
  virtual bool server_is_loopback() const = 0;

  std::shared_ptr<const Json> parsed_body;  // between `peek_body` and `read_body`
};

inline HttpError stopping_error() { return {503, "the server is stopping"}; }

// For a handler that takes long. Throws if the client has left or cancelled, or the server stops.
inline void require_client(Exchange& exchange) {
  if (exchange.server_stopping()) throw stopping_error();
  if (exchange.is_cancelled()) throw HttpError(400, "the request was cancelled by its client");
  if (exchange.peer_gone()) throw PeerGone();
}

// Called from many threads at once.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees a request before its body is read, and throws `HttpError` to refuse it.
  virtual void admit(Exchange& exchange) = 0;
  virtual bool reads_body_itself(const HttpRequest& /*request*/) const { return false; }
  virtual void handle(Exchange& exchange) = 0;
  // Answers a request that was not read to its end, and so may lack even its path.
  virtual void refuse(Exchange& exchange, const HttpError& error) = 0;
};

// Listens from construction. Destruction waits for the handlers that are running.
class HttpServer {
 public:
  // Port 0 takes any free one.
  HttpServer(const std::string& host, uint16_t port, const HttpLimits& limits,
             HttpHandler& handler);
  ~HttpServer();

  uint16_t port() const;
  std::string url() const;
  bool is_loopback() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace lathe::server
