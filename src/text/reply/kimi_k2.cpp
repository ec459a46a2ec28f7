// Kimi K2, on one line. A call's id holds its tool's name and its number in the conversation:
//
//   <|tool_calls_section_begin|>
//   <|tool_call_begin|>functions.now:0<|tool_call_argument_begin|>{}<|tool_call_end|>
//   <|tool_calls_section_end|>

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kKimiCallsOpen = "<|tool_calls_section_begin|>";
constexpr std::string_view kKimiNameOpen = "<|tool_call_begin|>functions.";
constexpr std::string_view kKimiArgumentsOpen = "<|tool_call_argument_begin|>";

Pattern kimi_call(Tools tools) {
  const Pattern digit = one_of("0123456789");
  const Pattern more = Pattern::optional(digit);
  const Pattern number = Pattern::sequence({literal(":"), digit, more, more, more});
  const auto name_and_arguments = [&](const Tool& tool) {
    return Pattern::sequence(
        {literal(tool.name), number, literal(kKimiArgumentsOpen), json_arguments(tool)});
  };
  return Pattern::sequence(
      {literal(kKimiNameOpen), any_tool(tools, name_and_arguments), literal("<|tool_call_end|>")});
}

}  // namespace

constexpr CallFormat kKimiK2Format{
    .name = "kimi-k2",
    .recognizes =
        [](std::string_view prompt) {
          return contains(prompt, kKimiCallsOpen) && contains(prompt, kKimiArgumentsOpen);
        },
    .markers =
        [](Tools) {
          return std::vector<std::string>{std::string(kKimiCallsOpen), "<|tool_call_begin|>"};
        },
    .call = kimi_call,
    .reader =
        [](Tools) {
          return named_json_reader({kKimiNameOpen, "<", ":"});
        },
    .calls_open = kKimiCallsOpen,
    .calls_close = "<|tool_calls_section_end|>",
    .markup = {.own_markers = "<|tool_calls_section_begin|> <|tool_calls_section_end|> "
                              "<|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>",
               .endings = "[EOS] [EOT]"},
    .may_interrupt_reasoning = true,
    .needs_results_in_order = true,
    .call_id = [](std::string_view name,
                  size_t number) { return fmt::format("functions.{}:{}", name, number); }};

}  // namespace lathe::reply
