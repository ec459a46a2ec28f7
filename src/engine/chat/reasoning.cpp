#include "engine/chat/reasoning.h"

#include <algorithm>

#include "text/chat_template.h"
#include "text/reply/scanning.h"
#include "text/tokenizer.h"

namespace lathe::chat {
namespace {

using Reasoning = reply::Syntax::Reasoning;
using reply::kReasoningClose;
using reply::kReasoningOpen;

// Whether the template's own `tag` comes last before `end`, but for white space.
bool ends_with_tag(const MarkedText& prompt, size_t end, std::string_view tag) {
  const std::string_view text =
      reply::without_trailing_space(std::string_view(prompt.text).substr(0, end));
  const auto overlaps = [&](const MarkedText::Span& span) {
    return span.begin < text.size() && span.end > text.size() - tag.size();
  };
  return text.ends_with(tag) &&
         std::none_of(prompt.from_request.begin(), prompt.from_request.end(), overlaps);
}

}  // namespace

void set_reasoning_variables(Chat& chat) {
  Json& variables = chat.variables;
  if (chat.reasoning_budget == size_t{0}) chat.reasoning = false;
  if (!chat.reasoning && chat.reasoning_effort == "none") chat.reasoning = false;
  if (const Json given = variables.value("enable_thinking", Json()); given.is_boolean()) {
    chat.reasoning = chat.reasoning.value_or(given.get<bool>());
  }
  if (chat.reasoning) variables["enable_thinking"] = *chat.reasoning;
  if (!chat.reasoning_effort.empty()) variables["reasoning_effort"] = chat.reasoning_effort;
}

Reasoning begin_reasoning(const Chat& chat, const ChatModel& model, MarkedText& prompt) {
  const bool wanted = chat.reasoning.value_or(true);
  if (ends_with_tag(prompt, prompt.text.size(), kReasoningClose)) return Reasoning::kAbsent;
  if (ends_with_tag(prompt, prompt.text.size(), kReasoningOpen)) {
    if (wanted) return Reasoning::kOpened;
    prompt.append(prompt.text.ends_with('\n') ? "\n</think>\n\n" : kReasoningClose, false);
    return Reasoning::kAbsent;
  }
  const std::string& source = model.chat_template.source();
  const bool has_tags =
      reply::contains(source, kReasoningOpen) || reply::contains(source, kReasoningClose);
  if (!wanted && has_tags && !reply::contains(source, "enable_thinking")) {
    prompt.append("<think>\n\n</think>\n\n", false);
    return Reasoning::kAbsent;
  }
  // Any model's tags are understood, but a grammar offers them only to a model that knows them.
  if (chat.tools.empty() && !chat.response_schema) return Reasoning::kOptional;
  const bool has_token =
      model.tokenizer.encode(kReasoningOpen, Tokenizer::Specials::kParse).size() == 1;
  return has_tags || has_token ? Reasoning::kOptional : Reasoning::kAbsent;
}

Reasoning continue_reasoning(const MarkedText& prompt, std::string_view prefix) {
  const bool opened = reply::without_leading_space(prefix).starts_with(kReasoningOpen) ||
                      (!prompt.from_request.empty() &&
                       ends_with_tag(prompt, prompt.from_request.back().begin, kReasoningOpen));
  return opened && !reply::contains(prefix, kReasoningClose) ? Reasoning::kContinued
                                                             : Reasoning::kAbsent;
}

}  // namespace lathe::chat
