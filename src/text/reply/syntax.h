#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/pattern.h"
#include "text/reply/call_format.h"

namespace lathe::reply {

constexpr std::string_view kReasoningOpen = "<think>";
constexpr std::string_view kReasoningClose = "</think>";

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

  Reasoning reasoning = Reasoning::kAbsent;
  std::optional<size_t> reasoning_budget;
  bool separates_reasoning = true;

  std::optional<Pattern> json_answer;  // absent for free text

  const CallFormat* format = nullptr;  // null if there are no tools
  std::vector<Tool> tools;
  Calls calls = Calls::kForbidden;
  bool several_calls = true;
};

// Nothing if any text will do. Throws `SchemaError` for a tool's parameters.
std::optional<Pattern> pattern_of(const Syntax& syntax);

}  // namespace lathe::reply
