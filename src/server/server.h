#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/adapter_scales.h"
#include "server/api_keys.h"
#include "server/downloads.h"
#include "server/http.h"
#include "server/recordings.h"

namespace lathe::server {

class Models;

struct ServerOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::vector<std::string> api_keys;         // none: anyone who can connect may use the model
  bool shares_cache = false;                 // among those keys
  std::vector<std::string> allowed_hosts;    // see `check_host`
  std::vector<std::string> allowed_origins;  // see `check_origin`
  bool allows_managing = false;              // clients may download, create and delete models
  bool loads_on_demand = true;               // otherwise only /models/load loads a model
  bool hides_page = false;
  HttpLimits limits;
};

// Routes requests to the APIs. Listens from construction, and answers 503 until it has its models.
class Server final : private HttpHandler {
 public:
  explicit Server(ServerOptions options);
  ~Server() override;

  // Call once.
  void attach(std::unique_ptr<Models> models);
  const HttpServer& http() const { return http_; }

 private:
  void admit(Exchange& exchange) override;
  bool reads_body_itself(const HttpRequest& request) const override;
  void handle(Exchange& exchange) override;
  void refuse(Exchange& exchange, const HttpError& error) override;

  const ServerOptions options_;
  const ApiKeys keys_;
  std::unique_ptr<Models> models_;
  Recordings recordings_;
  Downloads downloads_;
  AdapterScales adapter_scales_;
  std::atomic<bool> ready_ = false;
  HttpServer http_;  // last, since its threads use the rest
};

using Loader = std::function<std::unique_ptr<Models>()>;

// Takes the port, loads or finds the models, and serves until SIGINT or SIGTERM.
void serve(const ServerOptions& options, const Loader& load);

}  // namespace lathe::server
