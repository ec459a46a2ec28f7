#include "server/server.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "server/api_error.h"
#include "server/browser_guard.h"
#include "server/models.h"
#include "server/refusal_log.h"
#include "server/route.h"
#include "server/stop_signals.h"

namespace lathe::server {
namespace {

constexpr std::string_view kUploads = "/api/blobs/*";
constexpr std::string_view kModelEvents = "/models/sse";

constexpr Route kApiRoutes[] = {
    {"GET", "/health", llama_server::answer_health, openai::send_error},
    {"GET", "/v1/health", llama_server::answer_health, openai::send_error},
    {"GET", "/props", llama_server::answer_props, openai::send_error},
    {"GET", "/metrics", llama_server::answer_metrics, openai::send_error, ModelUse::kWatch},
    {"GET", "/slots", llama_server::answer_slots, openai::send_error, ModelUse::kWatch},
    {"POST", "/slots/*", llama_server::refuse_slot_action, openai::send_error},
    {"POST", "/completion", llama_server::answer_completion, openai::send_error, ModelUse::kEvents},
    {"POST", "/completions", llama_server::answer_completion, openai::send_error,
     ModelUse::kEvents},
    {"POST", "/infill", llama_server::answer_infill, openai::send_error, ModelUse::kEvents},
    {"POST", "/tokenize", llama_server::answer_tokenize, openai::send_error},
    {"POST", "/detokenize", llama_server::answer_detokenize, openai::send_error},
    {"POST", "/apply-template", llama_server::answer_apply_template, openai::send_error},
    {"POST", "/v1/chat/completions/input_tokens", llama_server::count_chat,
     openai::send_chat_error},
    {"POST", "/chat/completions/input_tokens", llama_server::count_chat, openai::send_chat_error},
    {"POST", "/v1/responses/input_tokens", llama_server::count_input, openai::send_input_error},
    {"POST", "/responses/input_tokens", llama_server::count_input, openai::send_input_error},
    {"GET", "/v1/stream", llama_server::resume_stream, openai::send_error},
    {"DELETE", "/v1/stream", llama_server::cancel_stream, openai::send_error},
    {"POST", "/v1/streams/lookup", llama_server::look_up_streams, openai::send_error},
    {"GET", "/lora-adapters", llama_server::list_adapters, openai::send_error},
    {"POST", "/lora-adapters", llama_server::scale_adapters, openai::send_error},
    {"POST", "/embedding", llama_server::answer_embedding, openai::send_error},
    {"POST", "/embeddings", llama_server::answer_embedding, openai::send_error},
    {"GET", "/v1/models", openai::list_models, openai::send_error},
    {"GET", "/models", llama_server::list_with_downloads, openai::send_error},
    {"POST", "/models", llama_server::start_download, openai::send_error},
    {"DELETE", "/models", llama_server::remove_model, openai::send_error},
    {"POST", "/models/load", llama_server::confirm_loaded, openai::send_error, ModelUse::kLoad},
    {"POST", "/models/unload", llama_server::unload_model, openai::send_error},
    {"GET", kModelEvents, llama_server::watch_models, openai::send_error},
    {"GET", "/v1/models/*", openai::describe_model, openai::send_error},
    {"GET", "/models/*", openai::describe_model, openai::send_error},
    {"POST", "/v1/chat/completions", openai::complete_chat, openai::send_chat_error,
     ModelUse::kEvents},
    {"POST", "/chat/completions", openai::complete_chat, openai::send_chat_error,
     ModelUse::kEvents},
    {"POST", "/v1/completions", openai::complete_text, openai::send_error, ModelUse::kEvents},
    {"POST", "/v1/responses", openai::create_response, openai::send_response_error,
     ModelUse::kEvents},
    {"POST", "/responses", openai::create_response, openai::send_response_error, ModelUse::kEvents},
    {"POST", "/v1/embeddings", openai::create_embeddings, openai::send_input_error},
    {"POST", "/rerank", answer_rerank, openai::send_error},
    {"POST", "/reranking", answer_rerank, openai::send_error},
    {"POST", "/v1/rerank", answer_rerank, openai::send_error},
    {"POST", "/v1/reranking", answer_rerank, openai::send_error},
    {"POST", "/v2/rerank", answer_rerank, openai::send_error},
    {"POST", "/v1/messages", anthropic::create_message, anthropic::send_error,
     ModelUse::kAnthropicEvents},
    {"POST", "/v1/messages/count_tokens", anthropic::count_tokens, anthropic::send_error},
    {"GET", "/api/version", ollama::answer_version, ollama::send_error},
    {"GET", "/api/tags", ollama::answer_tags, ollama::send_error},
    {"GET", "/api/ps", ollama::answer_ps, ollama::send_error},
    {"POST", "/api/show", ollama::answer_show, ollama::send_error},
    {"POST", "/api/pull", ollama::answer_pull, ollama::send_error},
    {"POST", "/api/create", ollama::answer_create, ollama::send_error},
    {"POST", "/api/copy", ollama::answer_copy, ollama::send_error},
    {"DELETE", "/api/delete", ollama::answer_delete, ollama::send_error},
    {"POST", kUploads, ollama::answer_blob, ollama::send_error},
    {"POST", "/api/chat", ollama::answer_chat, ollama::send_error, ModelUse::kOllamaLines},
    {"POST", "/api/generate", ollama::answer_generate, ollama::send_error, ModelUse::kOllamaLines},
    {"POST", "/api/embed", ollama::answer_embed, ollama::send_error},
    {"POST", "/api/embeddings", ollama::answer_embeddings, ollama::send_error},
};

bool has_path(const Route& route, std::string_view path) {
  if (!route.path.ends_with('*')) return route.path == path;
  return path.starts_with(route.path.substr(0, route.path.size() - 1));
}

// Null if there is none. Of a path's routes, it gives the first.
const Route* route_at(std::span<const Route> routes, std::string_view path) {
  const auto found = std::ranges::find_if(routes, [&](auto& each) { return has_path(each, path); });
  return found == routes.end() ? nullptr : &*found;
}

const Route* any_route_at(std::string_view path) {
  const Route* route = route_at(kApiRoutes, path);
  return route != nullptr ? route : route_at(page::routes(), path);
}

const Route& find_route(const HttpRequest& request) {
  const Route* first = any_route_at(request.path);
  if (first == nullptr) {
    std::vector<std::string_view> paths = transformed(api_routes(), &Route::path);
    paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
    throw HttpError(404, fmt::format("{:.200} is not a route; there are {}", request.path,
                                     fmt::join(paths, " ")));
  }
  std::vector<std::string_view> methods;
  for (const std::span<const Route> routes : {api_routes(), page::routes()}) {
    for (const Route& route : routes) {
      if (route.path != first->path) continue;
      methods.push_back(route.method);
      if (route.method == "GET" || route.path == kUploads) methods.emplace_back("HEAD");
      if (is_among(request.method, methods)) return route;
    }
  }
  const std::string allowed = fmt::to_string(fmt::join(methods, ", "));
  throw HttpError(405, fmt::format("{} takes only {}", first->path, allowed), {{"allow", allowed}});
}

// The page's files are the same for everyone, and it must load before it can ask for a key.
bool needs_key(const HttpRequest& request) {
  return request.path != "/health" && request.path != "/v1/health" &&
         route_at(page::routes(), request.path) == nullptr && !answer_preflight(request);
}

void report(Exchange& exchange, const ApiError& error) {
  const Route* route = any_route_at(exchange.request().path);
  log_refusal(exchange.request(), route, error);
  (route != nullptr ? route->send_error : openai::send_error)(exchange, error);
}

}  // namespace

std::span<const Route> api_routes() { return kApiRoutes; }

Server::Server(ServerOptions options)
    : options_(std::move(options)),
      keys_(options_.api_keys),
      http_(options_.host, options_.port, options_.limits, *this) {}

Server::~Server() = default;

void Server::attach(std::unique_ptr<Models> models) {
  models_ = std::move(models);
  ready_ = true;
}

void Server::admit(Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  // On an open address the server cannot know its names unless it is told them.
  if (exchange.server_is_loopback() || !options_.allowed_hosts.empty()) {
    std::vector<std::string> names = options_.allowed_hosts;
    names.push_back(options_.host);
    check_host(request, names);
  }
  exchange.add_reply_headers(check_origin(request, options_.allowed_origins));
  if (!needs_key(request)) return;
  check_unnamed_site(request, options_.allowed_origins);
  keys_.identify(request);
}

bool Server::reads_body_itself(const HttpRequest& request) const {
  const Route* route = route_at(kApiRoutes, request.path);
  return request.method == "POST" && route != nullptr && route->path == kUploads;
}

void Server::handle(Exchange& exchange) {
  std::optional<Recorder> recorder;
  try {
    if (auto reply = answer_preflight(exchange.request())) return exchange.reply(std::move(*reply));
    const Route& route = find_route(exchange.request());
    if (route.path == kModelEvents && exchange.request().method == "GET") {
      llama_server::await_models(ready_, exchange);
      if (!ready_) return;
    }
    if (!ready_) throw HttpError(503, "the model is loading", {{"retry-after", "1"}});
    const Site site{
        *models_,        options_,
        recordings_,     downloads_,
        adapter_scales_, needs_key(exchange.request()) ? keys_.identify(exchange.request()) : ""};
    if (auto* const* answer = std::get_if<SiteAnswer*>(&route.answer))
      return (*answer)(site, exchange);
    if (std::string id = llama_server::id_to_record(route.use, exchange); !id.empty())
      recorder.emplace(exchange, recordings_, Recordings::Name{site.client, std::move(id)});
    answer_with_model(std::get<Answer*>(route.answer), route.use, site,
                      recorder ? *recorder : exchange);
  } catch (const PeerGone&) {
    log::info("a client left, so its request is cancelled");
    throw;
  } catch (const std::exception& error) {
    report(recorder ? *recorder : exchange, to_api_error(error));
  }
  if (recorder && recorder->has_lost_real_peer()) throw PeerGone();
}

void Server::refuse(Exchange& exchange, const HttpError& error) {
  report(exchange, to_api_error(error));
}

void serve(const ServerOptions& options, const Loader& load) {
  StopSignals signals;
  Server server(options);
  std::unique_ptr<Models> models = load();
  const std::vector<ModelPointer> listed = models->list();
  const std::string subject =
      models->catalog() == nullptr
          ? listed.front()->name()
          : fmt::format("{} model{} in {} of memory", listed.size(), listed.size() == 1 ? "" : "s",
                        format_bytes(models->memory()));
  if (listed.empty()) log::warning("{}", models->catalog()->offer());
  signals.defer();
  server.attach(std::move(models));

  log::show_timestamps();
  if (!server.http().is_loopback() && options.api_keys.empty()) {
    log::warning(
        "--host {} is open to the network: anyone who can reach it can use {}; give "
        "--api-key to keep others out",
        options.host,
        options.allows_managing ? "and delete your models, and fill the disk" : "the model");
  }
  log::info("serving {} on {}", subject, server.http().url());
  signals.wait();
  log::info("stopping");
}

}  // namespace lathe::server
