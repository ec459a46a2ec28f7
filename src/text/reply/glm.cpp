// GLM-4.5 to GLM-5.2, the older ones with a line break after the name and each closing tag:
//
//   <tool_call>weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>

#include "base/strings.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

constexpr CallTags kGlmTags{.name_open = kCallOpen,
                            .key_open = "<arg_key>",
                            .key_close = "</arg_key>",
                            .value_open = "<arg_value>",
                            .value_close = "</arg_value>",
                            .arguments_close = "",
                            .call_close = kCallClose};

Pattern glm_call(Tools tools) {
  static const grammar::TaggedTexts texts(kGlmTags);
  return Pattern::sequence(
      {literal(kCallOpen), tagged_call(tools, "", texts), literal(kCallClose)});
}

}  // namespace

constexpr CallFormat kGlmFormat{
    .name = "glm",
    .recognizes =
        [](std::string_view prompt) {
          return contains(prompt, "<tool_call>probe") && contains(prompt, kGlmTags.key_open);
        },
    .markers = [](Tools) { return std::vector{std::string(kCallOpen)}; },
    .call = glm_call,
    .reader = [](Tools tools) { return tagged_call_reader(tools, kGlmTags); },
    .markup = {.other_markers = "<arg_key> </arg_key> <arg_value> </arg_value>"}};

}  // namespace lathe::reply
