#include "chat/boundaries.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/utf8.h"
#include "chat/history.h"

namespace lathe::chat {
namespace {

// A private character, which no message starts with.
constexpr std::string_view kOtherText = "\U0010FFFD";

bool is_users(const Json& message) {
  return message.at("role") == "user" && !holds_results(message);
}

Json other_message(std::string_view role) { return {{"role", role}, {"content", kOtherText}}; }

}  // namespace

std::vector<size_t> find_boundaries(const Json& messages, std::string_view prompt,
                                    const Render& render) {
  using Ending = ChatTemplate::Ending;
  std::vector<size_t> offsets;
  const auto compare_with = [&](Json variant, Ending ending) {
    try {
      const std::string text = render(std::move(variant), ending);
      const std::string_view same(
          prompt.begin(),
          std::mismatch(prompt.begin(), prompt.end(), text.begin(), text.end()).first);
      offsets.push_back(same.size() - utf8::unfinished_suffix(same));
    } catch (const Error&) {
      return;  // the template would refuse that request too
    }
  };
  const auto edit = [&](const Json::const_iterator& message) {
    Json variant = Json::array_t(messages.begin(), message);
    variant.push_back(other_message("user"));
    compare_with(std::move(variant), Ending::kNewReply);
  };

  if (const auto first = std::find_if(messages.begin(), messages.end(), is_users);
      first != messages.end()) {
    edit(first);  // a new conversation with the same system prompt and tools
    edit(std::find_if(messages.rbegin(), messages.rend(), is_users).base() - 1);
  }
  Json next_turn = messages;
  next_turn.push_back(other_message("assistant"));
  next_turn.push_back(other_message("user"));
  compare_with(std::move(next_turn), Ending::kNewReply);
  compare_with(messages, Ending::kClosed);  // a retry, or the results of calls
  return offsets;
}

}  // namespace lathe::chat
