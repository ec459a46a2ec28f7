#pragma once

#include <cstddef>
#include <cstdint>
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
  std::string name;                        // which the format can write
  std::shared_ptr<const Json> parameters;  // the schema of an object
  Pattern::Strictness strictness = Pattern::Strictness::kLoose;
  std::string declared_name{};  // if the client knows it by another
};
using Tools = std::span<const Tool>;

// A message's text counts as the request's, and so never becomes a special token. What has passed
// through this does, so it is only for a format's constant text.
using OwnText = std::function<std::string(std::string_view text)>;

struct PastCall {
  std::string name;
  std::string arguments;         // JSON, unless the model wrote it badly
  const Json* object = nullptr;  // the same, parsed; null if it did
};

// What follows the results of calls, for small models, which otherwise go on calling.
struct Advice {
  std::string_view after_first{};  // since the user last spoke
  std::string_view after_several{};
  // A repeat is calls that were made before and gave the same results. After more than this many in
  // a row, the model is in a loop: it gets the last advice, and its reply can make no call.
  size_t most_repeats = SIZE_MAX;
  std::string_view in_loop{};
  // In a reply to results. A model may otherwise repeat a call within it, up to the token limit.
  size_t most_further_calls = SIZE_MAX;
};

// How a family of models writes tool calls.
struct CallFormat {
  std::string_view name;
  // Whether a prompt that shows a call of a tool named `probe` is in this format. May be null.
  bool (*recognizes)(std::string_view prompt) = nullptr;
  // Every call starts with one of these, and so no answer may hold one. Null if calls are blocks.
  std::vector<std::string> (*markers)(Tools tools) = nullptr;
  // One call of any of the tools; if it is a block, from its header on. Throws `SchemaError`.
  Pattern (*call)(Tools tools);
  CallReader (*reader)(Tools tools);
  bool allows_several = true;     // calls in one reply
  bool is_list = false;           // whether they stand in brackets, with commas between them
  std::string_view calls_open{};  // around all the calls of a reply; may be empty
  std::string_view calls_close{};
  Markup markup{};
  const Framing* framing = nullptr;  // null if it goes with any
  bool may_interrupt_reasoning = false;
  std::string_view reserved_bytes{};  // that a name cannot hold, besides those that no format takes
  std::string_view reserved_names{};  // with a space between them

  // What the models expect of a prompt, and their templates leave to the caller.
  bool needs_results_in_order = false;  // of their calls
  bool takes_bare_functions = false;    // as `tools`, without OpenAI's wrapping
  std::string (*call_id)(std::string_view name, size_t number) = nullptr;
  std::string (*instructions)(const Json& tools, const OwnText& own) = nullptr;  // as OpenAI's

  // For models whose template shows no calls, which then become the text of ordinary turns.
  bool (*suits)(std::string_view template_source, const HasMarker& has_marker) = nullptr;
  std::string (*write_calls)(std::span<const PastCall> calls, const OwnText& own) = nullptr;
  // For a user's turn. Null if the template has turns for results.
  std::string (*write_result)(std::string_view content, const OwnText& own) = nullptr;
  Advice advice{};
};

extern const CallFormat kHermesFormat, kQwen3CoderFormat, kLlama3Format, kGlmFormat, kGemma4Format,
    kHarmonyFormat, kDeepSeekV3Format, kDeepSeekV31Format, kDeepSeekV32Format, kDeepSeekV4Format,
    kKimiK2Format, kMuseFormat, kInklingFormat, kMistralListFormat, kMistralFormat, kLfm2Format,
    kSmolLm2Format, kSmolLm3Format;
// For any other model. It is not among `all_call_formats`.
extern const CallFormat kGenericFormat;

std::span<const CallFormat* const> all_call_formats();
// Null if the prompt is in none of them.
const CallFormat* recognize_call_format(std::string_view prompt);
// For a template that shows no calls: the format that suits the model, or else the generic one.
const CallFormat& implied_call_format(std::string_view template_source,
                                      const HasMarker& has_marker);

// The formats write a name without escapes, and end it with some byte.
bool can_write_in_name(const CallFormat& format, char byte);

// Gives a `SchemaError` the name of its tool.
Pattern naming_tool(const Tool& tool, const std::function<Pattern()>& make);
// A choice of each tool's pattern, each `counted` and made under `naming_tool`.
Pattern any_tool(Tools tools, const std::function<Pattern(const Tool&)>& pattern_of);

// Adds the pattern's size to `total`, so that too many schemas are refused before all are compiled.
Pattern counted(Pattern pattern, size_t& total);

inline Pattern literal(std::string_view text) { return Pattern::literal(std::string(text)); }
// Any one of these bytes.
Pattern one_of(std::string_view bytes);

}  // namespace lathe::reply
