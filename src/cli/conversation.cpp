#include "cli/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/engine.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace lathe::cli {

Conversation::Prompt Conversation::prompt_for(const std::string& message,
                                              std::optional<size_t> max_tokens) const {
  constexpr size_t kUsualReplyTokens = 1024;
  const size_t context = engine_.context_size();
  const size_t limit = context - std::min(context / 4, max_tokens.value_or(kUsualReplyTokens));
  Prompt prompt{encode(exchanges_, message)};
  // Forgetting makes the model read all the rest again, so it frees room for several turns at once.
  size_t target = limit;
  while (prompt.tokens.size() > target && prompt.forgotten < exchanges_.size()) {
    prompt.tokens = encode(std::span(exchanges_).subspan(++prompt.forgotten), message);
    target = exchanges_.size() - prompt.forgotten > 1 ? context / 2 : limit;
  }
  return prompt;
}

void Conversation::forget_oldest(size_t count) {
  exchanges_.erase(exchanges_.begin(), exchanges_.begin() + static_cast<ptrdiff_t>(count));
}

void Conversation::add(std::string message, std::string reply) {
  exchanges_.push_back({std::move(message), std::move(reply)});
}

std::vector<Token> Conversation::encode(std::span<const Exchange> history,
                                        const std::string& message) const {
  Json messages = Json::array();
  const auto append = [&messages](const char* role, const std::string& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (system_) append("system", *system_);
  for (const Exchange& exchange : history) {
    append("user", exchange.message);
    append("assistant", exchange.reply);
  }
  append("user", message);
  const MarkedText text =
      engine_.chat_template().render(messages, Json::object(), ChatTemplate::Ending::kNewReply);
  return engine_.tokenizer().with_bos(engine_.tokenizer().encode(text));
}

}  // namespace lathe::cli
