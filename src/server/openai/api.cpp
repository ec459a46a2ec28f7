#include "server/openai/api.h"

#include <nlohmann/json.hpp>

#include "server/openai/reply.h"

namespace lathe::server::openai {
namespace {

const char* error_type(const ApiError& error) {
  if (error.overflow) return "exceed_context_size_error";
  if (error.status == 403) return "permission_error";
  if (error.status == 404) return "not_found_error";
  if (error.status == 503) return "unavailable_error";
  return error.status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

void list_models(const Service& service, Exchange& exchange) {
  const Engine& engine = service.engine;
  const Json model = {{"id", service.options.model_name},
                      {"object", "model"},
                      {"created", service.loaded_at},
                      {"owned_by", "lathe"},
                      {"max_model_len", engine.context_size()},
                      {"meta",
                       {{"n_ctx", engine.context_size()},
                        {"n_ctx_train", engine.trained_context_size()},
                        {"n_vocab", engine.vocabulary_size()}}}};
  exchange.reply(json_reply({{"object", "list"}, {"data", Json::array({model})}}));
}

void send_error(Exchange& exchange, const ApiError& error) {
  Json details = {{"message", error.message},
                  {"type", error_type(error)},
                  {"param", error.field.empty() ? Json() : Json(error.field)},
                  {"code", nullptr}};
  if (error.overflow) {
    details["code"] = "context_length_exceeded";
    details["n_prompt_tokens"] = error.overflow->prompt_tokens();
    details["n_ctx"] = error.overflow->context_size();
  }
  const Json body = {{"error", details}};
  if (exchange.is_streaming()) return send_event(exchange, dump_json(body));
  HttpReply reply = json_reply(body, error.status);
  reply.headers = error.headers;
  exchange.reply(std::move(reply));
}

}  // namespace lathe::server::openai
