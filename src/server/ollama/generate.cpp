#include "base/ascii.h"
#include "server/body.h"
#include "server/chat_fields.h"
#include "server/content.h"
#include "server/ollama/reply.h"
#include "server/openai/messages.h"
#include "server/output_format.h"
#include "server/raw_prompt.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "text/tokenizer.h"

namespace lathe::server::ollama {
namespace {

// The images come before the text.
Json read_turn(const std::string& role, const Field& text, const Field& images, Chat& chat) {
  Content content(chat, role);
  for (const Field& image : images) content.add_image_data(image);
  if (!text.text().empty()) content.add_text(text.string());
  return content.take_message();
}

Json read_message(const Field& message, Chat& chat) {
  Json result = read_turn(read_role(message["role"]), message["content"], message["images"], chat);
  if (const Field calls = message["tool_calls"]; !calls.is_empty()) {
    result["tool_calls"] = read_tool_calls(calls);
  }
  if (const Field thinking = message["thinking"]) result["reasoning_content"] = thinking.string();
  if (const Field name = message["tool_name"]) result["name"] = name.string();
  if (const Field id = message["tool_call_id"]) result["tool_call_id"] = id.string();
  return result;
}

// Continue keeps reasoning as a message of its own, ahead of the answer that it led to.
void read_history(const Field& messages, Chat& chat) {
  std::string reasoning;
  for (const Field& message : messages) {
    if (ascii::lower_case(message["role"].string()) == "thinking") {
      reasoning += message["content"].text();
      continue;
    }
    Json turn = read_message(message, chat);
    if (turn["role"] == "assistant" && !reasoning.empty() && message["thinking"].is_empty()) {
      turn["reasoning_content"] = reasoning;
    }
    reasoning.clear();
    chat.messages.push_back(std::move(turn));
  }
}

PreparedChat prepare_untemplated(const Field& body, Request request, const Service& service) {
  for (const char* name : {"images", "system", "context"}) {
    body[name].refuse("needs the chat template, so it cannot be combined with raw or suffix");
  }
  request.prompt = body["suffix"].is_empty()
                       ? read_raw_prompt(body["prompt"], service)
                       : infill_prompt(body["prompt"].text(), body["suffix"], service);
  read_constraint(with_options(body), service, request);
  PreparedChat prepared;
  prepared.request = std::move(request);
  return prepared;
}

// `context` is what an earlier reply gave: the tokens of the conversation so far.
PreparedChat prepare_templated(const Field& body, Request request, const Service& service) {
  Chat chat = begin_chat(with_options(body), service);
  if (const std::string system = body["system"].text(); !system.empty()) {
    chat.messages.push_back({{"role", "system"}, {"content", system}});
  }
  chat.messages.push_back(read_turn("user", body["prompt"], body["images"], chat));
  if (body["context"].is_empty())
    return prepare_served_chat(service, std::move(chat), std::move(request));

  // The context has the server's system prompt already.
  PreparedChat prepared = prepare_chat(service.engine, std::move(chat), std::move(request));
  body["context"].expect(body["context"].is_array(), "a list of token ids");
  const std::vector<Token> context = read_raw_prompt(body["context"], service);
  std::vector<Token>& prompt = prepared.request.prompt;
  const Tokenizer& tokenizer = service.engine.tokenizer();
  // Some models have a BOS that only opens each turn, and that one stays.
  const bool adds_bos = !tokenizer.with_bos({}).empty();
  if (adds_bos && prompt.front() == tokenizer.bos()) prompt.erase(prompt.begin());
  prompt.insert(prompt.begin(), context.begin(), context.end());
  return prepared;
}

}  // namespace

void answer_chat(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  const ReplyOptions options{Shape::kChat, body["stream"].boolean_or(true), false};
  Request request = read_request(with_options(body), {.logprobs = true, .tools = true}, service);
  Chat chat = begin_chat(with_options(body), service);
  chat.tools = read_tools(body["tools"]);
  openai::read_tool_choice(with_options(body), chat);
  read_history(body["messages"], chat);
  if (chat.messages.empty()) return confirm_loaded(options.shape, service, exchange);
  PreparedChat prepared = prepare_served_chat(service, std::move(chat), std::move(request));
  run_reply(std::move(prepared.request), std::move(prepared.parser), options, service, exchange);
}

void answer_generate(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  body["template"].refuse("is not supported; send the whole prompt with raw");
  const bool has_images = !body["images"].is_empty();
  const bool has_suffix = !body["suffix"].is_empty();
  const bool templated = !body["raw"].boolean_or(false) && !has_suffix;
  // Tokens cannot stand for an image.
  const ReplyOptions options{Shape::kGenerate, body["stream"].boolean_or(true),
                             templated && !has_images};
  if (body["prompt"].text().empty() && !has_images && !has_suffix) {
    return confirm_loaded(options.shape, service, exchange);
  }
  const auto prepare = templated ? prepare_templated : prepare_untemplated;
  Request request = read_request(with_options(body), {.logprobs = true, .suffix = true}, service);
  PreparedChat prepared = prepare(body, std::move(request), service);
  run_reply(std::move(prepared.request), std::move(prepared.parser), options, service, exchange);
}

}  // namespace lathe::server::ollama
