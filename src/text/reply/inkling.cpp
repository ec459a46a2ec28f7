// Inkling. A reply is a series of these, and then <|content_model_end_sampling|>:
//
//   <|message_model|><|content_thinking|>I should look.<|end_message|>
//   <|message_model|><|content_text|>One moment.<|end_message|>
//   <|message_model|>now<|content_invoke_tool_json|>{"name":"now","args":{}}<|end_message|>

#include <array>

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kInklingThinking = "<|content_thinking|>";
constexpr std::string_view kInklingInvoke = "<|content_invoke_tool_json|>";
constexpr std::string_view kInklingNameOpen = R"({"name":")";
constexpr auto kInklingAnswerHeaders = std::to_array<std::string_view>({"<|content_text|>"});
constexpr std::array kInklingHeaderEnds = {kInklingThinking, kInklingAnswerHeaders[0],
                                           kInklingInvoke};

Blocks::Part inkling_part(std::string_view header) {
  if (header.ends_with(kInklingInvoke)) return Blocks::Part::kCall;
  return header.ends_with(kInklingThinking) ? Blocks::Part::kReasoning : Blocks::Part::kAnswer;
}

constexpr Blocks kInklingBlocks{"<|message_model|>", kInklingHeaderEnds, kInklingAnswerHeaders,
                                inkling_part};

Pattern inkling_call(Tools tools) {
  const auto name_and_arguments = [](const Tool& tool) {
    return Pattern::sequence({literal(fmt::format(R"({0}{1}{2}{0}","args":)", tool.name,
                                                  kInklingInvoke, kInklingNameOpen)),
                              json_arguments(tool)});
  };
  return Pattern::sequence({any_tool(tools, name_and_arguments), literal("}")});
}

}  // namespace

constexpr Framing kInklingFraming{
    .sign = kInklingThinking,
    .reasoning_open = kInklingThinking,
    .reasoning_close = "<|end_message|>",
    .blocks = &kInklingBlocks,
    .markup = {.own_markers = "<|message_model|> <|content_thinking|> <|content_text|> "
                              "<|content_invoke_tool_json|> <|end_message|>",
               .endings = "<|content_model_end_sampling|>"},
    .efforts = "none minimal low medium high max"};

constexpr CallFormat kInklingFormat{.name = "inkling",
                                    .recognizes =
                                        [](std::string_view prompt) {
                                          return contains(prompt,
                                                          "probe<|content_invoke_tool_json|>");
                                        },
                                    .call = inkling_call,
                                    .reader =
                                        [](Tools) {
                                          return named_json_reader({kInklingNameOpen, "\""});
                                        },
                                    .framing = &kInklingFraming};

}  // namespace lathe::reply
