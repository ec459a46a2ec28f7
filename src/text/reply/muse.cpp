// Muse Glimmer. A reply is a series of these, and each but the last ends with <|eom|>:
//
//   <|start|>assistant to=self<|message|>I should look.<|eom|>
//   <|start|>assistant to=weather<|message|><atem:function_calls>
//   <atem:invoke name="weather">
//   <atem:parameter name="city">Oslo</atem:parameter>
//   </atem:invoke>
//   </atem:function_calls><|eom|>
//   <|start|>assistant to=user<|message|>It rains.<|eot|>

#include <array>

#include "base/strings.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kMuseToSelf = " to=self<|message|>";
constexpr auto kMuseHeaderEnds = std::to_array<std::string_view>({"<|message|>"});
constexpr auto kMuseAnswerHeaders = std::to_array<std::string_view>({" to=user<|message|>"});

Blocks::Part muse_part(std::string_view header) {
  if (header.ends_with(kMuseToSelf)) return Blocks::Part::kReasoning;
  const bool is_to_user = header.ends_with(kMuseAnswerHeaders[0]) || !contains(header, " to=");
  return is_to_user ? Blocks::Part::kAnswer : Blocks::Part::kCall;
}

constexpr Blocks kMuseBlocks{"<|start|>assistant", kMuseHeaderEnds, kMuseAnswerHeaders, muse_part};

constexpr CallTags kMuseTags{.name_open = "<atem:invoke name=\"",
                             .key_open = "<atem:parameter name=\"",
                             .key_close = "\">",
                             .value_open = "",
                             .value_close = "</atem:parameter>",
                             .arguments_close = "",
                             .call_close = "</atem:invoke>"};

Pattern muse_call(Tools tools) {
  static const grammar::TaggedTexts texts(kMuseTags);
  const Pattern space = Pattern::whitespace();
  const auto name_and_arguments = [&](const Tool& tool) {
    return Pattern::sequence({literal(tool.name + "<|message|><atem:function_calls>"), space,
                              literal(kMuseTags.name_open), literal(tool.name + "\">"), space,
                              Pattern::tagged_arguments(*tool.parameters, tool.strictness, texts)});
  };
  return Pattern::sequence({literal(" to="), any_tool(tools, name_and_arguments),
                            literal(kMuseTags.call_close), space,
                            literal("</atem:function_calls>")});
}

}  // namespace

constexpr Framing kMuseFraming{
    .sign = kMuseToSelf,
    .reasoning_open = kMuseToSelf,
    .reasoning_close = "<|eom|>",
    .blocks = &kMuseBlocks,
    .markup = {.own_markers = "<|eom|> <|start|> <|message|>",
               .other_markers = "<atem:function_calls> </atem:function_calls> <atem:invoke "
                                "</atem:invoke> <atem:parameter </atem:parameter>",
               .endings = "<|eot|>"},
    .efforts = "low medium high xhigh",
    .effort_variable = "reasoning_strength"};

constexpr CallFormat kMuseFormat{
    .name = "muse",
    .recognizes =
        [](std::string_view prompt) {
          return contains(prompt, " to=probe<|message|><atem:function_calls>");
        },
    .call = muse_call,
    .reader = [](Tools tools) { return tagged_call_reader(tools, kMuseTags); },
    .framing = &kMuseFraming,
    .reserved_names = "self user"};

}  // namespace lathe::reply
