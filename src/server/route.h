#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "server/api_error.h"
#include "server/http.h"
#include "server/service.h"

namespace lathe {
struct Loan;
}

// The routes of the server, and what answers them in each API's folder.
namespace lathe::server {

class AdapterScales;
class Downloads;
class Models;
class Recordings;
struct ServedModel;
struct ServerOptions;

// What a route that needs no loaded model works with, for one request.
struct Site {
  Models& models;
  const ServerOptions& options;
  Recordings& recordings;
  Downloads& downloads;
  AdapterScales& adapter_scales;
  std::string client;  // the identity of its API key, if there are keys
};

using Answer = void(const Service& service, Exchange& exchange);
using SiteAnswer = void(const Site& site, Exchange& exchange);
// In its API's shape: as the reply, or as the last event if a stream is open.
using SendError = void(Exchange& exchange, const ApiError& error);

// How a route with an `Answer` waits for its model to load.
enum class ModelUse {
  kReply,         // in silence
  kNamedInQuery,  // the same, for a body that is no object
  // These three have heartbeats, if the request is for a stream.
  kEvents,
  kAnthropicEvents,
  kOllamaLines,
  kLoad,   // in silence, and that is the request: the model then stays until it must leave
  kWatch,  // it does not: it only looks at a loaded model, and does not keep it so
};

struct Route {
  std::string_view method;
  std::string_view path;  // a final * stands for any rest
  std::variant<Answer*, SiteAnswer*> answer;
  SendError* send_error;
  ModelUse use = ModelUse::kReply;
};

std::span<const Route> api_routes();

// Gives `answer` the model that `model` names, in the body or the query.
void answer_with_model(const std::function<Answer>& answer, ModelUse use, const Site& site,
                       Exchange& exchange);
// Empty if the query does not have it.
std::string query_value(const HttpRequest& request, std::string_view name);

// In Cohere's shape and its relatives'.
Answer answer_rerank;

// The chat page, whose files the build copies from web/ into the program.
namespace page {
// These must need no API key: a browser cannot send one until the page has asked for it.
std::span<const Route> routes();
}  // namespace page

// OpenAI's API, with llama.cpp's additions.
namespace openai {
SiteAnswer list_models, describe_model;
Answer complete_chat, complete_text, create_embeddings;
Answer create_response;
SendError send_error, send_response_error, send_chat_error, send_input_error;
Json model_entry(const ServedModel& model, const Loan& loan);
Json model_list(Models& models);
}  // namespace openai

// The routes of llama.cpp's server that are its own.
namespace llama_server {
SiteAnswer answer_health, answer_props;
Answer answer_metrics, answer_completion, answer_infill, answer_tokenize, answer_detokenize,
    answer_apply_template, answer_embedding;
Answer answer_slots, refuse_slot_action, count_chat, count_input;
Answer confirm_loaded, list_adapters;
SiteAnswer scale_adapters;
SiteAnswer unload_model, watch_models, list_with_downloads, start_download, remove_model;
SiteAnswer resume_stream, cancel_stream, look_up_streams;
// Empty unless the request is for a stream that its client may come back to.
std::string id_to_record(ModelUse use, Exchange& exchange);
// Opens the stream of `watch_models`, and waits until `ready` or until the stream must end.
void await_models(const std::atomic<bool>& ready, Exchange& exchange);
}  // namespace llama_server

// Anthropic's Messages API.
namespace anthropic {
Answer create_message, count_tokens;
SendError send_error;
}  // namespace anthropic

// Ollama's API.
namespace ollama {
SiteAnswer answer_version, answer_tags, answer_ps, answer_show;
SiteAnswer answer_pull, answer_create, answer_copy, answer_delete, answer_blob;
Answer answer_chat, answer_generate, answer_embed;
Answer answer_embeddings;  // the older route, for one prompt
SendError send_error;
// Both are for /api/chat and /api/generate, while the model is not loaded.
void send_heartbeat(const std::string& model, Exchange& exchange);
void confirm_unloaded(const std::string& model, Exchange& exchange);
}  // namespace ollama

}  // namespace lathe::server
