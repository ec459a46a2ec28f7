// SmolLM3 calls as Hermes does. Its template leaves earlier calls out, and some copies of it leave
// out the tools as well.

#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "text/reply/generic.h"
#include "text/reply/hermes.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

// In the words of Hugging Face's template, on which the model was trained.
std::string smollm3_instructions(const Json& tools, const OwnText& own) {
  std::string text =
      "### Tools\n\nYou may call one or more functions to assist with the user query.\n"
      "You are provided with function signatures within <tools></tools> XML tags:\n\n<tools>\n";
  for (const Json& tool : tools) text += dump_spaced_json(tool.at("function")) + '\n';
  return text + own("</tools>\n\nFor each function call, return a json object with function name "
                    "and arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n"
                    "{\"name\": <function-name>, \"arguments\": <args-json-object>}\n</tool_call>");
}

}  // namespace

constexpr CallFormat kSmolLm3Format{
    .name = "smollm3",
    .markers = hermes_markers,
    .call = hermes_call,
    .reader = json_call_reader,
    .markup = {.other_markers = "<tool_call> </tool_call>", .stray_markers = kStrayHermesTags},
    .takes_bare_functions = true,
    .instructions = smollm3_instructions,
    .suits =
        [](std::string_view source, const HasMarker&) {
          return contains(source, "named SmolLM") && contains(source, "/no_think");
        },
    .write_calls = write_hermes_calls,
    // Bare, as its template has them. Between tags, the model takes a result for the last one.
    .write_result = [](std::string_view content, const OwnText&) { return std::string(content); },
    .advice = {.most_repeats = 0, .in_loop = kGenericAdvice.in_loop, .most_further_calls = 2}};

}  // namespace lathe::reply
