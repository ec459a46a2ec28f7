// Qwen3-Coder and Qwen3.5:
//
//   <tool_call>
//   <function=weather>
//   <parameter=city>
//   Oslo
//   </parameter>
//   </function>
//   </tool_call>

#include "base/strings.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

constexpr CallTags kCoderTags{.name_open = "<function=",
                              .key_open = "<parameter=",
                              .key_close = ">\n",
                              .value_open = "",
                              .value_close = "\n</parameter>",
                              .arguments_close = "</function>",
                              .call_close = kCallClose};

// The models sometimes leave out the opening <tool_call>.
std::vector<std::string> coder_markers(Tools /*tools*/) {
  return {std::string(kCallOpen), std::string(kCoderTags.name_open)};
}

Pattern coder_call(Tools tools) {
  static const grammar::TaggedTexts texts(kCoderTags);
  return Pattern::sequence(
      {Pattern::optional(Pattern::sequence({literal(kCallOpen), Pattern::whitespace()})),
       literal(kCoderTags.name_open), tagged_call(tools, ">", texts),
       literal(kCoderTags.arguments_close), Pattern::whitespace(), literal(kCallClose)});
}

}  // namespace

constexpr CallFormat kQwen3CoderFormat{
    .name = "qwen3-coder",
    .recognizes =
        [](std::string_view prompt) {
          return contains(prompt, kCallOpen) && contains(prompt, "<function=probe>") &&
                 contains(prompt, kCoderTags.key_open);
        },
    .markers = coder_markers,
    .call = coder_call,
    .reader = [](Tools tools) { return tagged_call_reader(tools, kCoderTags); }};

}  // namespace lathe::reply
