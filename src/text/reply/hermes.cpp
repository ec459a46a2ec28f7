// Hermes, Qwen2.5 and Qwen3:
//
//   <tool_call>
//   {"name": "weather", "arguments": {"city": "Oslo"}}
//   </tool_call>

#include "base/strings.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {

constexpr CallFormat kHermesFormat{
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
    .reader = json_call_reader,
    .markup = {.other_markers = "<tool_call> </tool_call>"}};

}  // namespace lathe::reply
