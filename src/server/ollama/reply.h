#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "chat/chat.h"
#include "server/fields.h"
#include "server/http.h"
#include "server/service.h"

namespace lathe::server::ollama {

constexpr std::string_view kLineStream = "application/x-ndjson";

// The two routes that generate differ in where a line holds its text.
enum class Shape { kChat, kGenerate };

struct ReplyOptions {
  Shape shape = Shape::kChat;
  bool stream = true;
  bool gives_context = false;  // the tokens of the prompt and the reply
};

// Runs the request and sends its reply, as lines or whole.
void run_reply(Request request, ReplyParser parser, const ReplyOptions& options,
               const Service& service, Exchange& exchange);
// Answers a request that only asks for the model to be loaded.
void confirm_loaded(Shape shape, const Service& service, Exchange& exchange);

void send_line(Exchange& exchange, const Json& line);
// Ollama's names always have a tag.
std::string with_tag(const std::string& name);
inline std::string tagged_name(const Service& service) {
  return with_tag(service.options.model_name);
}
int64_t nanoseconds_since(std::chrono::steady_clock::time_point start);

// The official client can add fields only inside `options`. Those that concern loading, such as
// `num_ctx`, have no effect.
inline Field with_options(const Field& body) { return body.overlaid_by("options"); }

}  // namespace lathe::server::ollama
