// Finds and loads the model that a request names, for the routes that need one.
#include <nlohmann/json.hpp>

#include "base/percent.h"
#include "base/strings.h"
#include "server/adapter_scales.h"
#include "server/body.h"
#include "server/models.h"
#include "server/route.h"
#include "server/server.h"

namespace lathe::server {
namespace {

std::optional<KeepAlive> read_keep_alive_field(const Field& field) {
  if (field.is_empty()) return std::nullopt;
  std::optional<KeepAlive> time;
  if (field.is_string()) time = read_keep_alive(field.string());
  if (field.json().is_number()) time = read_keep_alive(dump_json(field.json()));
  field.expect(time.has_value(), kKeepAliveForms);
  return time;
}

// Most APIs have no event for a reply that has not begun, but clients skip a comment.
void send_loading_heartbeat(ModelUse use, const ServedModel& model, Exchange& exchange) {
  if (use == ModelUse::kOllamaLines) return ollama::send_heartbeat(model.name(), exchange);
  exchange.open_stream(kEventStream);
  if (use == ModelUse::kAnthropicEvents) return send_named_event(exchange, {{"type", "ping"}});
  exchange.write(": loading the model\n\n");
}

bool wants_stream(ModelUse use, const Field& body) {
  return use != ModelUse::kReply && use != ModelUse::kLoad &&
         body["stream"].boolean_or(use == ModelUse::kOllamaLines);
}

Loan lend_with_heartbeats(const ServedModel& model, ModelUse use, const Field& body, Models& models,
                          Exchange& exchange) {
  const bool streams = wants_stream(use, body);
  auto heard_at = std::chrono::steady_clock::now();
  std::optional<KeepAlive> keep_alive = read_keep_alive_field(body["keep_alive"]);
  if (use == ModelUse::kLoad && !keep_alive) keep_alive = kForEver;
  return models.lend(model, keep_alive, [&] {
    require_client(exchange);
    if (!streams || std::chrono::steady_clock::now() - heard_at < model.service.heartbeat) return;
    send_loading_heartbeat(use, model, exchange);
    heard_at = std::chrono::steady_clock::now();
  });
}

bool asks_only_to_unload(ModelUse use, const Field& body) {
  return use == ModelUse::kOllamaLines && body["messages"].is_empty() &&
         body["prompt"].is_empty() && body["images"].is_empty() && body["suffix"].is_empty() &&
         read_keep_alive_field(body["keep_alive"]) == KeepAlive(0);
}

void require_asked_for(const ServedModel& model, Models& models) {
  const Loan loan = models.peek(model);
  if (loan.engine || loan.is_on_its_way) return;
  throw RequestError(
      "model",
      model.name() +
          " is not loaded, and the server has --no-models-autoload; POST its name to /models/load");
}

}  // namespace

std::string query_value(const HttpRequest& request, std::string_view name) {
  for (const std::string_view parameter : split_at(request.query, '&')) {
    const size_t sign = parameter.find('=');
    if (sign == std::string_view::npos || parameter.substr(0, sign) != name) continue;
    return percent_decoded(replaced(parameter.substr(sign + 1), "+", " "));
  }
  return "";
}

void answer_with_model(const std::function<Answer>& answer, ModelUse use, const Site& site,
                       Exchange& exchange) {
  const auto start = std::chrono::steady_clock::now();
  Models& models = site.models;
  const bool has_choice = models.catalog() != nullptr;
  ModelPointer model;
  Loan loan;
  {
    const bool reads_body =
        has_choice && exchange.request().method == "POST" && use != ModelUse::kNamedInQuery;
    const Field body = reads_body ? peek_body(exchange) : Field(std::make_shared<const Json>());
    const std::string named = body["model"].text();
    model = models.choose(named.empty() ? query_value(exchange.request(), "model") : named);
    if (asks_only_to_unload(use, body)) {
      models.unload(*model);
      return ollama::confirm_unloaded(model->name(), exchange);
    }
    if (!site.options.loads_on_demand && use != ModelUse::kLoad) require_asked_for(*model, models);
    loan = use == ModelUse::kWatch ? models.peek(*model)
                                   : lend_with_heartbeats(*model, use, body, models, exchange);
  }
  if (!loan.engine) throw RequestError("model", model->name() + " is not loaded");
  Service service{*loan.engine, model->service,
                  std::chrono::system_clock::to_time_t(loan.loaded_at),
                  site.options.shares_cache ? "" : site.client};
  service.was_chosen = has_choice;
  service.posted_scale = site.adapter_scales.find(site.client, model->name());
  if (has_choice) service.load_time = std::chrono::steady_clock::now() - start;
  answer(service, exchange);
}

}  // namespace lathe::server
