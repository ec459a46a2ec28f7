#include "cli/conversation.h"

#include <algorithm>
#include <span>

#include "chat/chat.h"
#include "engine/text_cap.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer.h"

namespace lathe::cli {
namespace {

Prompt raw_prompt_for(const ChatEngine& engine, const Message& message,
                      const ReplyOptions& options) {
  const Tokenizer& tokenizer = engine.tokenizer();
  require_within_text_cap(message.text.size(), tokenizer, engine.context_size());
  Request request = options.request;
  request.prompt = tokenizer.with_bos(tokenizer.encode(message.text, Tokenizer::Specials::kParse));
  if (const std::optional<Json>& schema = options.schema) {
    request.grammar = std::make_shared<Grammar>(
        Pattern::json(*schema, *schema, Pattern::Strictness::kStrict), tokenizer);
  }
  return {std::move(request)};
}

Prompt chat_prompt_for(const ChatEngine& engine, const Conversation& conversation,
                       const Message& message, const ReplyOptions& options, size_t forgotten) {
  const std::span history = std::span(conversation.exchanges).subspan(forgotten);
  Chat chat;
  chat.response_schema = options.schema;
  chat.reasoning = options.reasoning;
  chat.separates_reasoning = false;
  chat.must_fit = history.empty();  // otherwise forgetting may make room
  const auto append = [&chat](const char* role, const Message& said) {
    Json parts = Json::array();
    for (const std::string& image : said.images) {
      parts.push_back({{"type", "image"}, {"index", chat.images.size()}});
      chat.images.push_back(image);
    }
    parts.push_back({{"type", "text"}, {"text", said.text}});
    chat.messages.push_back({{"role", role}, {"content", parts}});
  };
  if (conversation.system) append("system", {*conversation.system, {}});
  for (const Exchange& exchange : history) {
    append("user", exchange.message);
    append("assistant", {exchange.reply, {}});
  }
  append("user", message);
  Request request = options.request;
  request.starts_text = true;
  PreparedChat prepared = prepare_chat(engine, std::move(chat), std::move(request));
  const bool is_parsed = options.schema || prepared.parser.hides_markers();
  return {std::move(prepared.request), is_parsed ? std::move(prepared.parser) : ReplyParser(),
          forgotten};
}

}  // namespace

Prompt prompt_for(const ChatEngine& engine, const Conversation& conversation,
                  const Message& message, const ReplyOptions& options) {
  if (options.raw) return raw_prompt_for(engine, message, options);
  constexpr size_t kUsualReplyTokens = 1024;
  const size_t context = engine.context_size();
  const size_t limit =
      context - std::min(context / 4, options.request.max_tokens.value_or(kUsualReplyTokens));
  const size_t count = conversation.exchanges.size();
  Prompt prompt = chat_prompt_for(engine, conversation, message, options, conversation.forgotten);
  // Forgetting makes the model read all the rest again, so it frees room for several turns at once.
  size_t target = limit;
  while (prompt.request.prompt.size() > target && prompt.forgotten < count) {
    prompt = chat_prompt_for(engine, conversation, message, options, prompt.forgotten + 1);
    target = count - prompt.forgotten > 1 ? context / 2 : limit;
  }
  return prompt;
}

}  // namespace lathe::cli
