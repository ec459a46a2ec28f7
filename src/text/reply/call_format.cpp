#include "text/reply/call_format.h"

#include <array>

#include "text/grammar/budget.h"
#include "text/grammar/node.h"

namespace lathe::reply {

std::span<const CallFormat* const> all_call_formats() {
  static constexpr std::array kFormats = {
      &kGlmFormat,         &kQwen3CoderFormat, &kHermesFormat,     &kLlama3Format,
      &kGemma4Format,      &kHarmonyFormat,    &kDeepSeekV3Format, &kDeepSeekV31Format,
      &kDeepSeekV32Format, &kDeepSeekV4Format, &kKimiK2Format,     &kMuseFormat,
      &kInklingFormat};
  return kFormats;
}

const CallFormat* recognize_call_format(std::string_view prompt) {
  for (const CallFormat* format : all_call_formats()) {
    if (format->recognizes(prompt)) return format;
  }
  return nullptr;
}

Pattern counted(Pattern pattern, size_t& total) {
  total += pattern.node().steps;
  if (total > grammar::kMaxToolSteps) {
    fail<SchemaError>("with those before them, they are too complex to enforce; send fewer");
  }
  return pattern;
}

Pattern any_tool(Tools tools, const std::function<Pattern(const Tool&)>& pattern_of) {
  std::vector<Pattern> options;
  size_t size = 0;
  for (const Tool& tool : tools) {
    try {
      options.push_back(counted(pattern_of(tool), size));
    } catch (const SchemaError& error) {
      fail<SchemaError>("the parameters of {}: {}", tool.name, error.what());
    }
  }
  return Pattern::choice(options);
}

}  // namespace lathe::reply
