#include "base/json_members.h"
#include "base/percent.h"
#include "server/models.h"
#include "server/route.h"

namespace lathe::server::openai {
namespace {

const char* error_type(const ApiError& error) {
  if (error.overflow) return "exceed_context_size_error";
  if (error.status == 401) return "authentication_error";
  if (error.status == 403) return "permission_error";
  if (error.status == 404) return "not_found_error";
  if (error.status == 429) return "rate_limit_error";
  if (error.status == 501) return "not_supported_error";
  if (error.status == 503) return "unavailable_error";
  return error.status < 500 ? "invalid_request_error" : "server_error";
}

// The engine knows only of a prompt.
void send_error_about(const char* input_field, Exchange& exchange, ApiError error) {
  if (error.overflow) error.field = input_field;
  send_error(exchange, error);
}

}  // namespace

// Anthropic's clients use the same routes, so it has their fields too. `status` and `architecture`
// are as llama-server's.
Json model_entry(const ServedModel& model, const Loan& loan) {
  const size_t context = context_of(model, loan);
  const ModelFacts& facts = model.outline.facts;
  std::vector<std::string> names = model.service.further_names;
  names.insert(names.begin(), model.name());
  Json modalities = Json::array({"text"});
  if (loan.engine ? loan.engine->vision() != nullptr : model.outline.sees)
    modalities.push_back("image");
  return {{"id", model.name()},
          {"aliases", names},
          {"tags", model.service.tags},
          {"object", "model"},
          {"created", model.modified_at},
          {"owned_by", "lathe"},
          {"kind", facts.kind_name()},
          {"status", {{"value", status_of(loan)}}},
          {"architecture", {{"input_modalities", modalities}}},
          {"max_model_len", context},
          {"meta",
           {{"n_ctx", context},
            {"n_ctx_train", facts.trained_context},
            {"n_vocab", facts.vocabulary},
            {"n_embd", facts.width},
            {"n_params", facts.parameters},
            {"size", facts.file_bytes}}},
          {"type", "model"},
          {"display_name", model.name()},
          {"created_at", timestamp(model.modified_at)},
          {"lifecycle", "active"},
          {"max_input_tokens", context},
          {"max_tokens", context}};
}

// Codex needs `models`. An entry there would have to replace its system prompt.
Json model_list(Models& models) {
  Json entries = Json::array();
  for (const ModelPointer& model : models.list())
    entries.push_back(model_entry(*model, models.peek(*model)));
  return {{"object", "list"},
          {"data", entries},
          {"has_more", false},
          {"first_id", entries.empty() ? Json() : entries.front()["id"]},
          {"last_id", entries.empty() ? Json() : entries.back()["id"]},
          {"models", Json::array()}};
}

void list_models(const Site& site, Exchange& exchange) {
  exchange.reply(json_reply(model_list(site.models)));
}

void describe_model(const Site& site, Exchange& exchange) {
  constexpr std::string_view kFolder = "/models/";
  const std::string_view path = exchange.request().path;
  const std::string name = percent_decoded(path.substr(path.find(kFolder) + kFolder.size()));
  const ModelPointer model = site.models.choose(name);
  if (site.models.catalog() == nullptr && !model->service.is_named(name)) {
    throw HttpError(404, fmt::format("the model \"{:.200}\" is not served; this server has {}",
                                     name, model->name()));
  }
  exchange.reply(json_reply(model_entry(*model, site.models.peek(*model))));
}

void send_chat_error(Exchange& exchange, const ApiError& error) {
  send_error_about("messages", exchange, error);
}

void send_input_error(Exchange& exchange, const ApiError& error) {
  send_error_about("input", exchange, error);
}

void send_error(Exchange& exchange, const ApiError& error) {
  Json details = {{"message", error.message},
                  {"type", error_type(error)},
                  {"param", text_or_null(error.field)},
                  {"code", nullptr}};
  if (error.overflow) {
    details["code"] = "context_length_exceeded";
    details["n_prompt_tokens"] = error.overflow->prompt_tokens();
    details["n_ctx"] = error.overflow->context_size();
  }
  const Json body = {{"error", details}};
  if (exchange.is_streaming()) return send_event(exchange, body);
  exchange.reply(error_reply(error, body));
}

}  // namespace lathe::server::openai
