#include "cli/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "chat/chat.h"

namespace lathe::cli {

Conversation::Prompt Conversation::prompt_for(const Message& message,
                                              const Request& request) const {
  constexpr size_t kUsualReplyTokens = 1024;
  const size_t context = engine_.context_size();
  const size_t limit =
      context - std::min(context / 4, request.max_tokens.value_or(kUsualReplyTokens));
  Prompt prompt = prepare(exchanges_, message, request);
  // Forgetting makes the model read all the rest again, so it frees room for several turns at once.
  size_t target = limit;
  while (prompt.request.prompt.size() > target && prompt.forgotten < exchanges_.size()) {
    prompt.request =
        prepare(std::span(exchanges_).subspan(++prompt.forgotten), message, request).request;
    target = exchanges_.size() - prompt.forgotten > 1 ? context / 2 : limit;
  }
  return prompt;
}

void Conversation::forget_oldest(size_t count) {
  exchanges_.erase(exchanges_.begin(), exchanges_.begin() + static_cast<ptrdiff_t>(count));
}

void Conversation::add(Message message, std::string reply) {
  exchanges_.push_back({std::move(message), std::move(reply)});
}

Conversation::Prompt Conversation::prepare(std::span<const Exchange> history,
                                           const Message& message, const Request& request) const {
  Chat chat;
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
  if (system_) append("system", {*system_, {}});
  for (const Exchange& exchange : history) {
    append("user", exchange.message);
    append("assistant", {exchange.reply, {}});
  }
  append("user", message);
  PreparedChat prepared = prepare_chat(engine_, std::move(chat), request);
  return {std::move(prepared.request),
          prepared.parser.hides_markers() ? std::move(prepared.parser) : ReplyParser()};
}

}  // namespace lathe::cli
