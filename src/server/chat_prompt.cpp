#include "server/chat_prompt.h"

#include <nlohmann/json.hpp>

#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace lathe::server {

void set_chat_prompt(const Engine& engine, Json messages, const Json& variables, Request& request) {
  using Ending = ChatTemplate::Ending;
  const Json& last = messages.back();
  bool continues = last.at("role") == "assistant" && !last.contains("tool_calls");
  if (continues && last.at("content").get_ref<const std::string&>().empty()) {
    messages.erase(messages.size() - 1);
    continues = false;
  }

  const ChatTemplate& chat_template = engine.chat_template();
  MarkedText text;
  try {
    text = chat_template.render(messages, variables,
                                continues ? Ending::kContinueLast : Ending::kNewReply);
  } catch (const Error& error) {
    throw RequestError("messages", error.what());
  }
  const Tokenizer& tokenizer = engine.tokenizer();
  request.prompt = tokenizer.with_bos(tokenizer.encode(text));
  if (request.prompt.empty()) throw RequestError("messages", "messages render to an empty prompt");
  request.starts_text = !continues;
}

}  // namespace lathe::server
