#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "fuzz/inputs.h"
#include "fuzz/targets.h"
#include "text/jinja/template.h"

namespace lathe::fuzz {
namespace {

const Json& template_variables() {
  static const Json variables = Json::parse(R"({"add_generation_prompt": true, "n": -7, "x": 0.5,
    "s": " ßΣ é\n<b>😀", "messages": [{"role": "user", "content": "Hi <|im_end|>"},
      {"role": "assistant", "content": null, "tool_calls": [
        {"function": {"name": "f", "arguments": {"a": [1, 2.5, "x"]}}}]}],
    "tools": [{"function": {"name": "f", "parameters": {"type": "object"}}}]})");
  return variables;
}

}  // namespace

void try_jinja(std::string_view input) {
  // The usual limits take the same paths, only later.
  constexpr jinja::Limits kLimits{.steps = 20'000, .memory_bytes = 1 << 20, .text_bytes = 1 << 16};
  const MarkedText prompt = jinja::Template(input).render(
      [] { return jinja::from_request(template_variables()).as_dict(); }, kLimits);
  require(utf8::repair(prompt.text) == prompt.text, "the prompt is UTF-8");
  size_t least = 0;
  for (const MarkedText::Span& span : prompt.from_request) {
    require(least <= span.begin && span.begin < span.end && span.end <= prompt.text.size(),
            "the request's spans are ascending, apart and within the prompt");
    least = span.end + 1;
  }
}

}  // namespace lathe::fuzz
