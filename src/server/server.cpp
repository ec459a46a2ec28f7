#include "server/server.h"

#include <span>
#include <vector>

#include "base/log.h"
#include "server/anthropic/api.h"
#include "server/api_error.h"
#include "server/browser_guard.h"
#include "server/llama_server/api.h"
#include "server/ollama/api.h"
#include "server/openai/api.h"
#include "server/stop_signals.h"

namespace lathe::server {
namespace {

std::vector<Route> list_routes() {
  std::vector<Route> all;
  for (const std::span<const Route> routes :
       {llama_server::routes(), openai::routes(), anthropic::routes(), ollama::routes()}) {
    all.insert(all.end(), routes.begin(), routes.end());
  }
  return all;
}

const Route& find_route(const HttpRequest& request) {
  static const std::vector<Route> routes = list_routes();
  for (const Route& route : routes) {
    if (route.path != request.path) continue;
    const bool is_get = route.method == "GET";
    if (request.method == route.method || (is_get && request.method == "HEAD")) return route;
    throw HttpError(405, fmt::format("{} takes {} requests", route.path, route.method),
                    {{"allow", is_get ? "GET, HEAD" : std::string(route.method)}});
  }
  std::string paths;
  for (const Route& route : routes) paths += fmt::format(" {}", route.path);
  throw HttpError(404, fmt::format("{:.200} is not a route; there are{}", request.path, paths));
}

// The message stays out of the log where it could quote a prompt.
void report(Exchange& exchange, const ApiError& error, const Route* route = nullptr) {
  if (error.status == 500) log::error("a request failed: {}", error.message);
  if (error.status < 500) log::info("refused a request with status {}", error.status);
  (route != nullptr ? route->send_error : openai::send_error)(exchange, error);
}

}  // namespace

Server::Server(ServerOptions options)
    : options_(std::move(options)), http_(options_.host, options_.port, options_.limits, *this) {}

void Server::attach(std::unique_ptr<Engine> engine) {
  engine_ = std::move(engine);
  service_.emplace(Service{*engine_, options_.service, unix_time()});
  ready_ = true;
}

void Server::handle(Exchange& exchange) {
  const Route* route = nullptr;
  try {
    if (exchange.server_is_loopback()) check_host(exchange.request(), options_.host);
    check_origin(exchange.request());
    route = &find_route(exchange.request());
    if (!ready_) throw HttpError(503, "the model is loading", {{"retry-after", "1"}});
    route->answer(*service_, exchange);
  } catch (const PeerGone&) {
    log::info("a client left, so its request is cancelled");
    throw;
  } catch (const std::exception& error) {
    report(exchange, to_api_error(error), route);
  }
}

void Server::refuse(Exchange& exchange, const HttpError& error) {
  report(exchange, to_api_error(error));
}

void serve(const ServerOptions& options, const std::function<std::unique_ptr<Engine>()>& load) {
  StopSignals signals;
  Server server(options);
  std::unique_ptr<Engine> engine = load();
  signals.defer();
  server.attach(std::move(engine));

  log::show_timestamps();
  if (!server.http().is_loopback()) {
    log::warning("--host {} is open to the network: anyone who can reach it can use the model",
                 options.host);
  }
  log::info("serving {} on {}", options.service.model_name, server.http().url());
  signals.wait();
  log::info("stopping");
}

}  // namespace lathe::server
