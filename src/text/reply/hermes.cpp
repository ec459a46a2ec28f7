// Hermes, Qwen2.5 and Qwen3:
//
//   <tool_call>
//   {"name": "weather", "arguments": {"city": "Oslo"}}
//   </tool_call>

#include "text/reply/hermes.h"

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {

std::vector<std::string> hermes_markers(Tools /*tools*/) { return {std::string(kCallOpen)}; }

Pattern hermes_call(Tools tools) {
  return Pattern::sequence({literal(kCallOpen), Pattern::whitespace(), json_call(tools),
                            Pattern::whitespace(), literal(kCallClose)});
}

std::string write_hermes_calls(std::span<const PastCall> calls, const OwnText& own) {
  std::string text;
  for (const PastCall& call : calls) {
    text += fmt::format("{}{}\n{}\n{}", text.empty() ? "" : "\n", own(kCallOpen),
                        json_call_text(call), own(kCallClose));
  }
  return text;
}

std::string write_hermes_result(std::string_view content, const OwnText& own) {
  return fmt::format("{}\n{}\n{}", own("<tool_response>"), content, own("</tool_response>"));
}

constexpr CallFormat kHermesFormat{
    .name = "hermes",
    .recognizes =
        [](std::string_view prompt) {
          // Some templates speak of these tags, and write their calls between others.
          const size_t call = prompt.rfind(R"("probe")");
          return contains(prompt, kCallOpen) && contains(prompt, R"("arguments")") &&
                 prompt.find(kCallClose, call) != std::string_view::npos;
        },
    .markers = hermes_markers,
    .call = hermes_call,
    .reader = json_call_reader,
    .markup = {.other_markers = "<tool_call> </tool_call>"}};

}  // namespace lathe::reply
