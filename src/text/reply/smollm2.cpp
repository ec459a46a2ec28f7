// SmolLM2, whose template knows nothing of tools. Its model card has the format:
//
//   <tool_call>[{"name": "weather", "arguments": {"city": "Oslo"}}]</tool_call>

#include <fmt/ranges.h>

#include "base/strings.h"
#include "text/reply/generic.h"
#include "text/reply/hermes.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

std::string smollm2_instructions(const Json& tools, const OwnText& /*own*/) {
  return instructions_for_small_models(
      tools,
      "the calls in this form:\n<tool_call>["
      R"({"name": "the tool's name", "arguments": {"a parameter": "its value"}})"
      "]</tool_call>");
}

std::string write_smollm2_calls(std::span<const PastCall> calls, const OwnText& /*own*/) {
  return fmt::format("{}[{}]{}", kCallOpen, fmt::join(transformed(calls, json_call_text), ", "),
                     kCallClose);
}

}  // namespace

constexpr CallFormat kSmolLm2Format{
    .name = "smollm2",
    .markers = hermes_markers,
    .call = json_call,
    .reader = json_call_reader,
    .is_list = true,
    .calls_open = kCallOpen,
    .calls_close = kCallClose,
    .markup = {.stray_markers = kStrayHermesTags},
    .instructions = smollm2_instructions,
    .suits =
        [](std::string_view source, const HasMarker&) {
          return contains(source, "named SmolLM") && !contains(source, "/no_think");
        },
    .write_calls = write_smollm2_calls,
    .write_result = write_hermes_result,
    .advice = {.after_first = kGenericAdvice.after_several,
               .after_several = "Answer in a sentence, unless you need a different tool.",
               .most_repeats = 0,
               .in_loop = kGenericAdvice.in_loop}};

}  // namespace lathe::reply
