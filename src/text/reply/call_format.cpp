#include "text/reply/call_format.h"

namespace lathe::reply {

const CallFormat* recognize_call_format(std::string_view prompt) {
  for (const auto format : {glm_format, qwen3_coder_format, hermes_format, llama3_format}) {
    if (format().recognizes(prompt)) return &format();
  }
  return nullptr;
}

Pattern any_tool(Tools tools, const std::function<Pattern(const Tool&)>& pattern_of) {
  std::vector<Pattern> options;
  for (const Tool& tool : tools) {
    try {
      options.push_back(pattern_of(tool));
    } catch (const SchemaError& error) {
      fail<SchemaError>("the parameters of {}: {}", tool.name, error.what());
    }
  }
  return Pattern::choice(std::move(options));
}

}  // namespace lathe::reply
