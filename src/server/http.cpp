#include "server/http.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <future>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/log.h"
#include "server/latch.h"

namespace lathe::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;
using Deadline = std::chrono::steady_clock::time_point;

// Reserves nothing, since an upload's stated length may be more than memory holds.
struct GrowingBody : http::string_body {
  struct reader : http::string_body::reader {  // NOLINT(readability-identifier-naming)
    using http::string_body::reader::reader;
    static void init(const boost::optional<uint64_t>& /*length*/, ErrorCode& error) { error = {}; }
  };
};
using Parser = http::request_parser<GrowingBody>;

constexpr size_t kReadBytes = size_t{16} << 10;
// Connections past the limit that may be waiting to hear so. Further ones stay in the backlog.
constexpr size_t kRefusedAtOnce = 32;
constexpr std::chrono::seconds kLingerTime{2};
constexpr std::chrono::milliseconds kAcceptPause{20};

Deadline deadline_in(std::chrono::milliseconds time) {
  return std::chrono::steady_clock::now() + time;
}

// False if the deadline or the server's stop came first. Asio's blocking calls know neither.
bool wait_for(int descriptor, short events, Deadline deadline, const Latch& stop) {
  using std::chrono::milliseconds;
  std::array<pollfd, 2> watched{{{descriptor, events, 0}, {stop.descriptor(), POLLIN, 0}}};
  while (!stop.is_set()) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return false;
    const int ready = poll(watched.data(), watched.size(), static_cast<int>(left.count()));
    if (ready > 0 && watched[0].revents != 0) return true;
  }
  return false;
}

HttpRequest head_of(const Parser::value_type& message) {
  HttpRequest request;
  request.method = std::string(message.method_string());
  const std::string target(message.target());
  request.path = target.substr(0, target.find('?'));
  request.query = target.substr(std::min(request.path.size() + 1, target.size()));
  for (const auto& field : message) {
    std::string& value = request.headers[ascii::lower_case(std::string(field.name_string()))];
    value += (value.empty() ? "" : ", ") + std::string(field.value());
  }
  return request;
}

// One connection's part of a sum that all of them keep.
class Share {
 public:
  explicit Share(std::atomic<size_t>& sum) : sum_(sum) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { resize(0); }

  // Returns the new sum.
  size_t resize(size_t size) { return sum_ += size - std::exchange(size_, size); }

 private:
  std::atomic<size_t>& sum_;
  size_t size_ = 0;
};

class Connection final : public Exchange {
 public:
  Connection(Tcp::socket socket, const HttpLimits& limits, const Latch& stop, bool loopback,
             std::atomic<size_t>& held_bytes)
      : socket_(std::move(socket)),
        limits_(limits),
        stop_(stop),
        loopback_(loopback),
        held_bytes_(held_bytes) {
    socket_.non_blocking(true);
    ErrorCode ignored;
    socket_.set_option(Tcp::no_delay(true), ignored);
  }

  void serve(HttpHandler& handler) {
    while (keep_alive_ && !stop_.is_set()) {
      if (input_.size() == 0 && !receive(deadline_in(limits_.idle_time))) return;
      try {
        read_request(handler);
      } catch (const HttpError& error) {
        parser_.reset();
        held_bytes_.resize(0);
        return refuse(handler, error);
      }
      handler.handle(*this);
      if (std::exchange(streaming_, false) && chunked_) send("0\r\n\r\n");
      if (!parser_->is_done()) return linger();
      forget_request();
    }
  }

  void refuse(HttpHandler& handler, const HttpError& error) {
    keep_alive_ = false;
    handler.refuse(*this, error);
    linger();
  }

  // Closing with input unread would reset the connection, and the peer might lose the reply.
  void linger() {
    ErrorCode ignored;
    socket_.shutdown(Tcp::socket::shutdown_send, ignored);
    const Deadline deadline = deadline_in(kLingerTime);
    while (receive(deadline)) input_.clear();
  }

  const HttpRequest& request() const override { return request_; }

  std::string take_body() override { return std::move(request_.body); }

  void read_body_in_pieces(const std::function<void(std::string_view)>& visit) override {
    invite_body();
    for (std::string& piece = parser_->get().body(); !parser_->is_done(); piece.clear()) {
      parse_some(*parser_, deadline_in(limits_.transfer_time));
      visit(piece);
    }
  }

  void reply(HttpReply reply) override {
    if (reply.status != 204) {
      reply.headers["content-type"] = reply.content_type;
      reply.headers["content-length"] = std::to_string(reply.body.size());
    }
    std::string bytes = reply_head(reply.status, std::move(reply.headers));
    if (request_.method != "HEAD") bytes += reply.body;
    send(bytes);
  }

  void open_stream(std::string_view content_type) override {
    if (streaming_) return;
    Headers headers{{"content-type", std::string(content_type)},
                    {"cache-control", "no-cache"},
                    {"x-accel-buffering", "no"}};
    if (chunked_) headers["transfer-encoding"] = "chunked";
    keep_alive_ = keep_alive_ && chunked_;
    streaming_ = true;
    send(reply_head(200, std::move(headers)));
  }

  void write(std::string_view bytes) override {
    if (bytes.empty()) return;  // an empty chunk would end the stream
    send(chunked_ ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : std::string(bytes));
  }

  bool is_streaming() const override { return streaming_; }
  void add_reply_headers(Headers headers) override { added_headers_.merge(headers); }

  bool peer_gone() override {
    // The end of the input shows only once what was sent ahead has been taken.
    while (input_.size() <= limits_.header_bytes) {
      if (const ErrorCode error = take_input()) return error != asio::error::would_block;
    }
    return false;
  }

  bool server_stopping() const override { return stop_.is_set(); }
  bool server_is_loopback() const override { return loopback_; }

 private:
  ErrorCode take_input() {
    ErrorCode error;
    input_.commit(socket_.read_some(input_.prepare(kReadBytes), error));
    return error;
  }

  // False if nothing came in time.
  bool receive(Deadline deadline) {
    while (wait_for(socket_.native_handle(), POLLIN, deadline, stop_)) {
      const ErrorCode error = take_input();
      if (!error) return true;
      if (error != asio::error::would_block) throw PeerGone();
    }
    return false;
  }

  void send(std::string_view bytes) {
    const Deadline deadline = deadline_in(limits_.transfer_time);
    while (!bytes.empty()) {
      ErrorCode error;
      bytes.remove_prefix(socket_.write_some(asio::buffer(bytes.data(), bytes.size()), error));
      if (!error) continue;
      if (error != asio::error::would_block) throw PeerGone();
      if (!wait_for(socket_.native_handle(), POLLOUT, deadline, stop_)) throw PeerGone();
    }
  }

  std::string reply_head(int status, Headers headers) const {
    headers.insert(added_headers_.begin(), added_headers_.end());
    const std::string reason(http::obsolete_reason(http::int_to_status(status)));
    std::string head = fmt::format("HTTP/1.1 {} {}\r\nconnection: {}\r\n", status, reason,
                                   keep_alive_ && !stop_.is_set() ? "keep-alive" : "close");
    for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
    return head + "\r\n";
  }

  void forget_request() {
    request_.body.clear();
    request_.body.shrink_to_fit();  // assigning an empty string would keep the buffer
    request_ = {};
    parsed_body.reset();
    added_headers_.clear();
    held_bytes_.resize(0);
  }

  void read_request(HttpHandler& handler) {
    const Deadline deadline = deadline_in(limits_.transfer_time);
    Parser& parser = parser_.emplace();
    parser.header_limit(limits_.header_bytes);
    parser.body_limit(UINT64_MAX);  // until the handler has seen the head, and can shape a refusal
    // Beast applies its header limit to each piece that it is given, and not to their sum.
    for (size_t bytes = 0; !parser.is_header_done();) {
      bytes += parse_some(parser, deadline);
      if (bytes > limits_.header_bytes) throw headers_too_large();
    }
    request_ = head_of(parser.get());
    keep_alive_ = parser.get().keep_alive();
    chunked_ = parser.get().version() >= 11;
    handler.admit(*this);
    check_encodings(parser.get());
    if (handler.reads_body_itself(request_)) {
      keep_alive_ = false;  // it may leave the body unread
      return;
    }
    if (parser.content_length().value_or(0) > limits_.body_bytes) throw body_too_large();
    parser.body_limit(limits_.body_bytes);
    parser.get().body().reserve(parser.content_length().value_or(0));
    invite_body();
    while (!parser.is_done()) {
      parse_some(parser, deadline);
      const size_t held = held_bytes_.resize(parser.get().body().size());
      if (held <= limits_.held_bodies * limits_.body_bytes) continue;
      throw HttpError(503, "the server holds too many large requests already; try again",
                      {{"retry-after", "1"}});
    }
    request_.body = std::move(parser.get().body());
  }

  void invite_body() {
    if (chunked_ && boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      send("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }

  // Returns the number of bytes that the parser took.
  size_t parse_some(Parser& parser, Deadline deadline) {
    ErrorCode error = http::error::need_more;
    const size_t taken = input_.size() == 0 ? 0 : parser.put(input_.data(), error);
    input_.consume(taken);
    if (error == http::error::need_more) {
      // Only a header, a chunk's size or a trailer waits here to be complete.
      if (input_.size() > limits_.header_bytes) throw headers_too_large();
      if (receive(deadline)) return taken;
      if (stop_.is_set()) throw PeerGone();
      throw HttpError(408, "the request took too long to arrive");
    }
    if (error == http::error::header_limit) throw headers_too_large();
    if (error == http::error::body_limit) throw body_too_large();
    if (error) throw HttpError(400, "malformed HTTP request: " + error.message());
    return taken;
  }

  HttpError body_too_large() const {
    return {413, fmt::format("the request body is over {} bytes; send fewer or smaller images, or "
                             "raise --max-body",
                             limits_.body_bytes)};
  }

  HttpError headers_too_large() const {
    return {431, fmt::format("the request's headers are over {} bytes", limits_.header_bytes)};
  }

  static void check_encodings(const Parser::value_type& message) {
    const auto is_absent_or = [&](http::field name, const char* value) {
      const size_t count = message.count(name);
      return count == 0 || (count == 1 && boost::beast::iequals(message[name], value));
    };
    if (!is_absent_or(http::field::transfer_encoding, "chunked")) {
      throw HttpError(400, "Transfer-Encoding must be chunked or absent");
    }
    if (!is_absent_or(http::field::content_encoding, "identity")) {
      throw HttpError(415, "Content-Encoding is not supported; send the body uncompressed");
    }
  }

  Tcp::socket socket_;
  const HttpLimits& limits_;
  const Latch& stop_;
  const bool loopback_;
  boost::beast::flat_buffer input_;
  std::optional<Parser> parser_;  // of the latest request
  HttpRequest request_;
  Share held_bytes_;  // of request bodies
  Headers added_headers_;
  bool keep_alive_ = true;
  bool chunked_ = true;  // an HTTP/1.0 stream ends by closing instead
  bool streaming_ = false;
};

Tcp::endpoint find_endpoint(asio::io_context& context, const std::string& host, uint16_t port) {
  ErrorCode error;
  const auto found = Tcp::resolver(context).resolve(host, std::to_string(port),
                                                    Tcp::resolver::numeric_service, error);
  if (error) fail("cannot listen on --host '{}': {}", host, error.message());
  // Where a name such as localhost has both kinds of address, more clients try IPv4.
  const auto v4 = std::ranges::find_if(
      found, [](const auto& entry) { return entry.endpoint().address().is_v4(); });
  return (v4 == found.end() ? found.begin() : v4)->endpoint();
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, uint16_t port, const HttpLimits& limits, HttpHandler& handler)
      : limits_(limits), handler_(handler), acceptor_(context_) {
    try {
      acceptor_ = Tcp::acceptor(context_, find_endpoint(context_, host, port));
    } catch (const boost::system::system_error& error) {
      const bool is_host = error.code() == boost::system::errc::address_not_available;
      fail("cannot listen on {} port {}: {}; choose another {}", host, port, error.code().message(),
           is_host ? "--host" : "--port");
    }
    acceptor_.non_blocking(true);
    endpoint_ = acceptor_.local_endpoint();
    thread_ = std::thread([this] { accept_until_stopped(); });
  }

  ~Listener() {
    stop_.set();
    thread_.join();
  }

  const Tcp::endpoint& endpoint() const { return endpoint_; }

 private:
  void accept_until_stopped() {
    std::list<std::future<void>> connections;  // destroying one waits for its thread
    while (!stop_.is_set()) {
      const bool pending =
          wait_for(acceptor_.native_handle(), POLLIN, deadline_in(limits_.idle_time), stop_);
      connections.remove_if([](const std::future<void>& connection) {
        return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (pending && !accept_one(connections)) std::this_thread::sleep_for(kAcceptPause);
    }
    ErrorCode ignored;
    acceptor_.close(ignored);
  }

  // False if there is no room, descriptor or thread for it now.
  bool accept_one(std::list<std::future<void>>& connections) {
    if (connections.size() >= limits_.connections + kRefusedAtOnce) return false;
    try {
      const bool admitted = connections.size() < limits_.connections;
      connections.push_back(
          std::async(std::launch::async, &Listener::converse, this, acceptor_.accept(), admitted));
      return true;
    } catch (const std::exception& error) {
      log::debug("cannot accept a connection: {}", error.what());
      return false;
    }
  }

  void converse(Tcp::socket socket, bool admitted) {
    try {
      Connection connection(std::move(socket), limits_, stop_, endpoint_.address().is_loopback(),
                            held_bytes_);
      if (admitted) return connection.serve(handler_);
      const std::string message =
          fmt::format("the server has {} connections already; try again", limits_.connections);
      connection.refuse(handler_, HttpError(503, message, {{"retry-after", "1"}}));
    } catch (const PeerGone&) {
      log::debug("a client left");
    } catch (const std::exception& error) {
      log::error("a connection failed: {}", error.what());
    }
  }

  const HttpLimits limits_;
  HttpHandler& handler_;
  Latch stop_;
  std::atomic<size_t> held_bytes_ = 0;
  asio::io_context context_;
  Tcp::acceptor acceptor_;
  Tcp::endpoint endpoint_;
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, uint16_t port, const HttpLimits& limits,
                       HttpHandler& handler)
    : listener_(std::make_unique<Listener>(host, port, limits, handler)) {}

HttpServer::~HttpServer() = default;

uint16_t HttpServer::port() const { return listener_->endpoint().port(); }

std::string HttpServer::url() const {
  const asio::ip::address address = listener_->endpoint().address();
  const std::string host = address.is_v6() ? "[" + address.to_string() + "]" : address.to_string();
  return fmt::format("http://{}:{}", host, port());
}

bool HttpServer::is_loopback() const { return listener_->endpoint().address().is_loopback(); }

}  // namespace lathe::server
