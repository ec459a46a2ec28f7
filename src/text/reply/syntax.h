#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/pattern.h"
#include "text/reply/call_format.h"
#include "text/reply/framing.h"

namespace lathe::reply {

// What one reply may hold: reasoning, then an answer, then calls. Its grammar and its parser are
// both made from this, so that they agree.
struct Syntax {
  enum class Reasoning {
    kAbsent,
    kOptional,   // the reply may open the tag
    kOpened,     // the template has opened it
    kContinued,  // the reply continues a prefix that ends inside it
  };
  enum class Calls { kForbidden, kOptional, kRequired };
  // Where the prompt leaves off, for a reply of blocks.
  enum class Entry { kBeforeBlock, kInHeader, kInAnswer };

  bool calls_are_blocks() const;
  bool calls_may_interrupt_reasoning() const;
  // Those that start a call in the midst of text.
  std::vector<std::string> call_markers() const;
  // Those that are left out of reasoning and answers.
  std::vector<std::string_view> hidden_markers() const;

  const Framing* framing = &kThinkFraming;
  Entry entry = Entry::kInHeader;
  std::vector<Markup> vocabulary_markups;  // a model may write these whatever its template

  Reasoning reasoning = Reasoning::kAbsent;
  std::optional<size_t> reasoning_budget;
  bool separates_reasoning = true;

  std::optional<Pattern> json_answer;  // absent for free text

  const CallFormat* format = nullptr;  // null if the chat has neither tools nor calls
  std::vector<Tool> tools;
  Calls calls = Calls::kForbidden;
  size_t most_calls = SIZE_MAX;  // any other number is small
};

// The calls with which a reply may end.
Pattern pattern_of_calls(const Syntax& syntax);
// Nothing if any text will do. Throws `SchemaError` for a tool's parameters.
std::optional<Pattern> pattern_of(const Syntax& syntax);

}  // namespace lathe::reply
