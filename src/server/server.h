#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "server/http.h"
#include "server/service.h"

namespace lathe::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  HttpLimits limits;
  ServiceOptions service;
};

// Routes requests to the APIs. Listens from construction, and answers 503 until it has an engine.
class Server final : private HttpHandler {
 public:
  explicit Server(ServerOptions options);

  // Call once.
  void attach(std::unique_ptr<Engine> engine);
  const HttpServer& http() const { return http_; }

 private:
  void handle(Exchange& exchange) override;
  void refuse(Exchange& exchange, const HttpError& error) override;

  const ServerOptions options_;
  std::unique_ptr<Engine> engine_;
  std::optional<Service> service_;
  std::atomic<bool> ready_ = false;
  HttpServer http_;  // last, since its threads use the rest
};

// Takes the port, loads the model, and serves until SIGINT or SIGTERM.
void serve(const ServerOptions& options, const std::function<std::unique_ptr<Engine>()>& load);

}  // namespace lathe::server
