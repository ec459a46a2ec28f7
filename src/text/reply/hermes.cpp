// Hermes, Qwen2.5 and Qwen3:
//
//   <tool_call>
//   {"name": "weather", "arguments": {"city": "Oslo"}}
//   </tool_call>

#include "text/reply/json_calls.h"
#include "text/reply/scanning.h"

namespace lathe::reply {

const CallFormat& hermes_format() {
  static constexpr CallFormat kFormat{
      .name = "hermes",
      .recognizes =
          [](std::string_view prompt) {
            // Some templates speak of these tags, and write their calls between others.
            const size_t call = prompt.rfind(R"("probe")");
            return contains(prompt, kCallOpen) && contains(prompt, R"("arguments")") &&
                   prompt.find(kCallClose, call) != std::string_view::npos;
          },
      .markers = [](Tools) { return std::vector{std::string(kCallOpen)}; },
      .call =
          [](Tools tools) {
            return Pattern::sequence({literal(kCallOpen), Pattern::whitespace(), literal("{"),
                                      json_call_members(tools, "arguments"), Pattern::whitespace(),
                                      literal(kCallClose)});
          },
      .reader = json_call_reader};
  return kFormat;
}

}  // namespace lathe::reply
