// Gemma 4, which goes on in the same turn after a call's result:
//
//   <|channel>thought
//   I should look.<channel|><|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>

#include "base/strings.h"
#include "text/reply/bare_key_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kGemmaNameOpen = "<|tool_call>call:";
constexpr std::string_view kGemmaQuote = "<|\"|>";

Pattern gemma_call(Tools tools) {
  return Pattern::sequence(
      {literal(kGemmaNameOpen), bare_key_call(tools, kGemmaQuote), literal("<tool_call|>")});
}

}  // namespace

constexpr Framing kGemma4Framing{
    .sign = "<|channel>",
    .reasoning_open = "<|channel>thought",
    .reasoning_close = "<channel|>",
    .markup = {.own_markers = "<|channel> <channel|>", .endings = "<turn|>"}};

constexpr CallFormat kGemma4Format{
    .name = "gemma4",
    .recognizes =
        [](std::string_view prompt) { return contains(prompt, "<|tool_call>call:probe{"); },
    .markers = [](Tools) { return std::vector<std::string>{"<|tool_call>"}; },
    .call = gemma_call,
    .reader = [](Tools) { return bare_key_call_reader(kGemmaNameOpen, kGemmaQuote); },
    .markup = {.own_markers = "<|tool_call> <tool_call|> <|\"|>", .endings = "<|tool_response>"},
    .framing = &kGemma4Framing,
    .may_interrupt_reasoning = true,
    .reserved_bytes = "{"};

}  // namespace lathe::reply
