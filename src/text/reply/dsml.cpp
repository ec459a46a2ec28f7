// DeepSeek V4, and V3.2, whose outer tag is function_calls:
//
//   <｜DSML｜tool_calls>
//   <｜DSML｜invoke name="weather">
//   <｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>
//   <｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>
//   </｜DSML｜invoke>
//   </｜DSML｜tool_calls>

#include "base/strings.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

constexpr CallTags kDsmlTags{.name_open = "<｜DSML｜invoke name=\"",
                             .key_open = "<｜DSML｜parameter name=\"",
                             .key_close = "\" string=\"",
                             .value_open = "false\">",
                             .value_close = "</｜DSML｜parameter>",
                             .arguments_close = "",
                             .call_close = "</｜DSML｜invoke>",
                             .string_open = "true\">"};

constexpr std::string_view kDsmlFunctionCalls = "<｜DSML｜function_calls>";
constexpr std::string_view kDsmlToolCalls = "<｜DSML｜tool_calls>";

Pattern dsml_call(Tools tools) {
  static const grammar::TaggedTexts texts(kDsmlTags);
  return Pattern::sequence({literal(kDsmlTags.name_open), tagged_call(tools, "\">", texts),
                            literal(kDsmlTags.call_close)});
}

template <const std::string_view& CallsOpen>
constexpr CallFormat dsml_format(std::string_view name, std::string_view calls_close) {
  return {.name = name,
          .recognizes =
              [](std::string_view prompt) {
                return contains(prompt, CallsOpen) &&
                       contains(prompt, "<｜DSML｜invoke name=\"probe\">");
              },
          .markers = [](Tools) { return std::vector<std::string>{"<｜DSML｜"}; },
          .call = dsml_call,
          .reader = [](Tools tools) { return tagged_call_reader(tools, kDsmlTags); },
          .calls_open = CallsOpen,
          .calls_close = calls_close,
          .markup = {.own_markers = "｜DSML｜"},
          .needs_results_in_order = true};
}

}  // namespace

constexpr CallFormat kDeepSeekV32Format =
    dsml_format<kDsmlFunctionCalls>("deepseek-v3.2", "</｜DSML｜function_calls>");
constexpr CallFormat kDeepSeekV4Format =
    dsml_format<kDsmlToolCalls>("deepseek-v4", "</｜DSML｜tool_calls>");

}  // namespace lathe::reply
