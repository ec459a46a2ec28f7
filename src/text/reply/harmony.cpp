// Harmony, of gpt-oss. A reply is a series of these, with one call at most:
//
//   <|start|>assistant<|channel|>analysis<|message|>I should look.<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.weather<|message|>{"city": "Oslo"}<|call|>
//   <|start|>assistant<|channel|>final<|message|>It rains.<|return|>

#include <array>

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kHarmonyRecipient = " to=functions.";
constexpr auto kHarmonyHeaderEnds = std::to_array<std::string_view>({"<|message|>"});
// Commentary without a recipient is a few words to the user before a call.
constexpr auto kHarmonyAnswerHeaders = std::to_array<std::string_view>(
    {"<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>",
     "<|channel|>commentary<|message|>"});

Blocks::Part harmony_part(std::string_view header) {
  if (contains(header, " to=") && !contains(header, " to=assistant")) return Blocks::Part::kCall;
  return contains(header, "analysis") ? Blocks::Part::kReasoning : Blocks::Part::kAnswer;
}

constexpr Blocks kHarmonyBlocks{"<|start|>assistant", kHarmonyHeaderEnds, kHarmonyAnswerHeaders,
                                harmony_part};

// The recipient comes before or after the channel. After it, only on `commentary`: a model that
// picks `analysis` means to reason, and must not find itself in a call.
Pattern harmony_call(Tools tools) {
  const Pattern commentary = literal("<|channel|>commentary");
  const Pattern channel = Pattern::choice({commentary, literal("<|channel|>analysis")});
  const Pattern type = Pattern::optional(Pattern::choice(
      {literal(" json"), literal(" <|constrain|>json"), literal("<|constrain|>json")}));
  std::vector<Pattern> after_channel;
  const Pattern before_channel = any_tool(tools, [&](const Tool& tool) {
    const Pattern rest = Pattern::sequence({type, literal("<|message|>"), json_arguments(tool)});
    after_channel.push_back(Pattern::sequence({literal(tool.name), rest}));
    return Pattern::sequence({literal(tool.name), channel, rest});
  });
  const Pattern recipient = literal(kHarmonyRecipient);
  return Pattern::choice(
      {Pattern::sequence({recipient, before_channel}),
       Pattern::sequence({commentary, recipient, Pattern::choice(after_channel)})});
}

}  // namespace

constexpr Framing kHarmonyFraming{
    .sign = kHarmonyAnswerHeaders[0],
    .reasoning_open = "<|channel|>analysis<|message|>",
    .reasoning_close = "<|end|>",
    .blocks = &kHarmonyBlocks,
    .markup = {.own_markers = "<|channel|> <|start|> <|message|> <|constrain|> <|end|>",
               .endings = "<|return|> <|call|>"},
    .efforts = "low medium high"};

constexpr CallFormat kHarmonyFormat{.name = "harmony",
                                    .recognizes =
                                        [](std::string_view prompt) {
                                          return contains(prompt, " to=functions.probe") &&
                                                 contains(prompt, "}<|call|>");
                                        },
                                    .call = harmony_call,
                                    .reader =
                                        [](Tools) {
                                          return named_json_reader({kHarmonyRecipient, " <"});
                                        },
                                    .allows_several = false,
                                    .framing = &kHarmonyFraming};

}  // namespace lathe::reply
