// DeepSeek V3 and R1, and then V3.1. Calls lie between <｜tool▁calls▁begin｜> and its end:
//
//   <｜tool▁call▁begin｜>function<｜tool▁sep｜>weather
//   ```json
//   {"city": "Oslo"}
//   ```<｜tool▁call▁end｜>
//
//   <｜tool▁call▁begin｜>weather<｜tool▁sep｜>{"city": "Oslo"}<｜tool▁call▁end｜>

#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kSeekCallsOpen = "<｜tool▁calls▁begin｜>";
constexpr std::string_view kSeekCallsClose = "<｜tool▁calls▁end｜>";
constexpr std::string_view kSeekCallOpen = "<｜tool▁call▁begin｜>";
constexpr std::string_view kSeekMarkers =
    "<｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜> "
    "<｜tool▁sep｜>";

struct SeekSpelling {
  std::string_view before_name;
  std::string_view before_arguments;
  std::string_view after_arguments;
};

constexpr SeekSpelling kFencedSpelling{"<｜tool▁call▁begin｜>function<｜tool▁sep｜>", "\n```json\n",
                                       "\n```<｜tool▁call▁end｜>"};
constexpr SeekSpelling kShortSpelling{kSeekCallOpen, "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"};

Pattern seek_call(Tools tools, const SeekSpelling& spelling) {
  const auto name_and_arguments = [&](const Tool& tool) {
    return Pattern::sequence(
        {literal(tool.name), literal(spelling.before_arguments), json_arguments(tool)});
  };
  return Pattern::sequence({literal(spelling.before_name), any_tool(tools, name_and_arguments),
                            literal(spelling.after_arguments)});
}

std::string write_seek_calls(std::span<const PastCall> calls, const SeekSpelling& spelling,
                             const OwnText& own) {
  std::string text;
  for (const PastCall& call : calls) {
    text +=
        fmt::format("{}{}{}{}{}{}", text.empty() ? "" : "\n", own(spelling.before_name), call.name,
                    own(spelling.before_arguments), call.arguments, own(spelling.after_arguments));
  }
  return own(kSeekCallsOpen) + text + own(kSeekCallsClose);
}

std::string seek_instructions(const Json& tools, const SeekSpelling& spelling, const OwnText& own) {
  std::string text = "## Tools\nYou can use these tools, each described by a line of JSON:\n";
  for (const Json& tool : tools) text += dump_json(tool.at("function")) + '\n';
  const PastCall example{"NAME", R"({"a parameter": "its value"})"};
  return fmt::format(
      "{}\nTo use a tool, write its name and its arguments in exactly this form:\n"
      "{}\nIf you need no tool, answer as usual.",
      text, write_seek_calls({&example, 1}, spelling, own));
}

template <const SeekSpelling& Spelling>
constexpr CallFormat seek_format(std::string_view name) {
  return {
      .name = name,
      .recognizes =
          [](std::string_view prompt) {
            return contains(
                prompt, fmt::format("{}probe{}", Spelling.before_name, Spelling.before_arguments));
          },
      .markers =
          [](Tools) {
            return std::vector{std::string(kSeekCallsOpen), std::string(kSeekCallOpen)};
          },
      .call = [](Tools tools) { return seek_call(tools, Spelling); },
      .reader =
          [](Tools) {
            return named_json_reader({Spelling.before_name, "\n<"});
          },
      .calls_open = kSeekCallsOpen,
      .calls_close = kSeekCallsClose,
      .markup = {.own_markers = kSeekMarkers},
      .needs_results_in_order = true,
      .instructions = [](const Json& tools,
                         const OwnText& own) { return seek_instructions(tools, Spelling, own); },
      // The first templates show a call only if its message's content is none.
      .suits =
          [](std::string_view source, const HasMarker& has_marker) {
            return &Spelling == &kFencedSpelling && contains(source, kSeekCallOpen) &&
                   has_own_markers({.own_markers = kSeekMarkers}, has_marker);
          },
      .write_calls = [](std::span<const PastCall> calls,
                        const OwnText& own) { return write_seek_calls(calls, Spelling, own); }};
}

}  // namespace

constexpr CallFormat kDeepSeekV3Format = seek_format<kFencedSpelling>("deepseek-v3");
constexpr CallFormat kDeepSeekV31Format = seek_format<kShortSpelling>("deepseek-v3.1");

}  // namespace lathe::reply
