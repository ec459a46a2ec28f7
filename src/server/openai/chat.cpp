#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "server/chat_prompt.h"
#include "server/openai/api.h"
#include "server/openai/messages.h"
#include "server/openai/reply.h"
#include "text/tokenizer.h"

namespace lathe::server::openai {
namespace {

void refuse_tools(const Field& tools, const Field& choice) {
  if (choice.equals("none")) return;
  if (!tools.is_empty()) tools.reject("cannot be honoured: tool calling is not supported");
  if (choice && !choice.equals("auto")) {
    choice.reject(R"(must be "none" or "auto": tool calling is not supported)");
  }
}

void refuse_unsupported_chat_fields(const Field& body) {
  refuse_tools(body["tools"], body["tool_choice"]);
  refuse_tools(body["functions"], body["function_call"]);
  if (body["audio"]) body["audio"].reject("is not supported");
  const Field modalities = body["modalities"];
  for (size_t i = 0; modalities && i < modalities.size(); ++i) {
    if (!modalities.at(i).equals("text")) modalities.reject("may hold only \"text\"");
  }
}

Json read_variables(const Field& body) {
  const Field given = body["chat_template_kwargs"];
  for (const char* name : {"messages", "add_generation_prompt", "bos_token", "eos_token"}) {
    if (given[name]) given[name].reject("is set by the server");
  }
  Json variables = given ? given.json() : Json::object();
  // A template would take the string "false" as true, so the type is checked in either place.
  for (const Field& thinking : {body["enable_thinking"], given["enable_thinking"]}) {
    if (thinking) variables["enable_thinking"] = thinking.boolean();
  }
  return variables;
}

std::optional<size_t> read_top_logprobs(const Field& body) {
  const Field top = body["top_logprobs"];
  const size_t count = top ? top.integer(0, kMaxTopLogprobs) : 0;
  if (body["logprobs"].boolean_or(false)) return count;
  if (count > 0) top.reject("needs logprobs to be true");
  return std::nullopt;
}

void write_message(const std::string& text, PartKind kind, Json& choice) {
  Json& message = choice[kind == PartKind::kWhole ? "message" : "delta"];
  if (kind != PartKind::kChunk) message["role"] = "assistant";
  message["content"] = text;
}

Json logprob_entry(const TokenLogprob& entry, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(entry.token);
  return {{"token", utf8::repair(piece)},
          {"logprob", finite_logprob(entry.logprob)},
          {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
}

Json write_chat_logprobs(const std::vector<ScoredToken>& tokens, const Tokenizer& tokenizer) {
  Json logprobs;
  Json& content = logprobs["content"] = Json::array();
  for (const ScoredToken& token : tokens) {
    const TokenScore& score = token.score.value();
    Json entry = logprob_entry(score.chosen, tokenizer);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const TokenLogprob& other : score.top) top.push_back(logprob_entry(other, tokenizer));
    content.push_back(std::move(entry));
  }
  return logprobs;
}

constexpr ReplyFormat kChatFormat{"chatcmpl-", "chat.completion", "chat.completion.chunk",
                                  write_message, write_chat_logprobs};

Job read_chat_job(const Json& json, const Service& service) {
  const Field body(json);
  refuse_unsupported_chat_fields(body);
  Job job = read_job(body);
  Request request = read_request(body, service);
  request.top_logprobs = read_top_logprobs(body);
  set_chat_prompt(service.engine, read_messages(body["messages"]), read_variables(body), request);
  job.prompts.push_back({std::move(request), std::nullopt});
  return job;
}

}  // namespace

void complete_chat(const Service& service, Exchange& exchange) {
  const Job job = read_chat_job(parse_body(exchange.request().body), service);
  try {
    run_job(job, kChatFormat, service, exchange);
  } catch (const ContextOverflow& overflow) {
    ApiError error = to_api_error(overflow);
    error.field = "messages";  // the engine knows only of a prompt
    send_error(exchange, error);
  }
}

}  // namespace lathe::server::openai
