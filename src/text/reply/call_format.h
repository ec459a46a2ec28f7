#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/grammar/pattern.h"
#include "text/reply/framing.h"
#include "text/reply/reply_parser.h"

namespace lathe::reply {

constexpr std::string_view kCallOpen = "<tool_call>";
constexpr std::string_view kCallClose = "</tool_call>";

struct Tool {
  std::string name;                        // has no space, quote, backslash or angle bracket
  std::shared_ptr<const Json> parameters;  // the schema of an object
  Pattern::Strictness strictness = Pattern::Strictness::kLoose;
};
using Tools = std::span<const Tool>;

// How a family of models writes tool calls.
struct CallFormat {
  std::string_view name;
  // Whether a prompt that shows a call of a tool named `probe` is in this format.
  bool (*recognizes)(std::string_view prompt);
  // Every call starts with one of these, and so no answer may hold one. Null if calls are blocks.
  std::vector<std::string> (*markers)(Tools tools) = nullptr;
  // One call of any of the tools; if it is a block, from its header on. Throws `SchemaError`.
  Pattern (*call)(Tools tools);
  CallReader (*reader)(Tools tools);
  bool allows_several = true;     // calls in one reply
  std::string_view calls_open{};  // around all the calls of a reply; may be empty
  std::string_view calls_close{};
  Markup markup{};
  const Framing* framing = nullptr;  // null if it goes with any
  bool may_interrupt_reasoning = false;

  // What the models expect of a prompt, and their templates leave to the caller.
  bool needs_results_in_order = false;  // of their calls
  std::string (*call_id)(std::string_view name, size_t number) = nullptr;
  std::string (*instructions)(const Json& tools) = nullptr;  // `tools` are as OpenAI's
};

extern const CallFormat kHermesFormat, kQwen3CoderFormat, kLlama3Format, kGlmFormat, kGemma4Format,
    kHarmonyFormat, kDeepSeekV3Format, kDeepSeekV31Format, kDeepSeekV32Format, kDeepSeekV4Format,
    kKimiK2Format, kMuseFormat, kInklingFormat;

std::span<const CallFormat* const> all_call_formats();
// Null if the prompt is in none of them.
const CallFormat* recognize_call_format(std::string_view prompt);

// A choice of each tool's pattern. A `SchemaError` is given the name of its tool.
Pattern any_tool(Tools tools, const std::function<Pattern(const Tool&)>& pattern_of);

// Adds the pattern's size to `total`, so that too many schemas are refused before all are compiled.
Pattern counted(Pattern pattern, size_t& total);

inline Pattern literal(std::string_view text) { return Pattern::literal(std::string(text)); }

}  // namespace lathe::reply
