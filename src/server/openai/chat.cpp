#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "server/body.h"
#include "server/chat_fields.h"
#include "server/openai/messages.h"
#include "server/openai/reply.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/statistics.h"

namespace lathe::server::openai {
namespace {

Json call_part_json(const ReplyBlock& call, PartKind kind) {
  Json json = Json::object();
  if (kind != PartKind::kWhole) json["index"] = call.call_index;
  if (!call.id.empty()) {
    json["id"] = "call_" + call.id;
    json["type"] = "function";
    json["function"]["name"] = call.name;
  }
  json["function"]["arguments"] = call.text;
  return json;
}

void write_message(const Part& part, PartKind kind, Json& choice) {
  Json& message = choice[kind == PartKind::kWhole ? "message" : "delta"];
  if (kind != PartKind::kChunk) message["role"] = "assistant";
  // Some clients take even an empty `content` in a chunk for the end of the reasoning.
  const bool is_other =
      !part.calls.empty() || (kind != PartKind::kWhole && !part.reasoning.empty());
  message["content"] = is_other && part.text.empty() ? Json() : Json(part.text);
  if (!part.reasoning.empty()) message["reasoning_content"] = part.reasoning;
  for (const ReplyBlock& call : part.calls)
    message["tool_calls"].push_back(call_part_json(call, kind));
}

// Some clients read nothing else from a chunk that has the role.
void write_role(const Part& next, Json& choice) {
  const bool is_answer = next.reasoning.empty() && next.calls.empty();
  choice["delta"] = {{"role", "assistant"}, {"content", is_answer ? Json("") : Json()}};
}

Json write_chat_logprobs(const std::vector<ScoredToken>& tokens, const Tokenizer& tokenizer) {
  const auto entry = [&](auto& token) { return score_json(token.score.value(), tokenizer); };
  return Json::object({{"content", transformed(tokens, entry)}});
}

constexpr ReplyFormat kChatFormat{"chatcmpl-",   "chat.completion",   "chat.completion.chunk",
                                  write_message, write_chat_logprobs, write_role};

Completion read_chat_completion(const Field& body, const Service& service) {
  Completion completion = read_completion(body);
  Request request = read_request(body, {.choices = true, .logprobs = true, .tools = true}, service);
  PreparedChat chat = prepare_served_chat(service, read_chat(body, service), std::move(request));
  completion.prompts.push_back({std::move(chat.request), std::nullopt, std::move(chat.parser)});
  return completion;
}

}  // namespace

void complete_chat(const Service& service, Exchange& exchange) {
  const Completion completion = read_chat_completion(read_body(exchange), service);
  run_completion(completion, kChatFormat, service, exchange);
}

}  // namespace lathe::server::openai
