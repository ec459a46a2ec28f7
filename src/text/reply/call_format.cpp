#include "text/reply/call_format.h"

#include <array>

#include "base/strings.h"
#include "text/grammar/budget.h"
#include "text/grammar/node.h"

namespace lathe::reply {

std::span<const CallFormat* const> all_call_formats() {
  static constexpr std::array kFormats = {
      &kGlmFormat,         &kQwen3CoderFormat,  &kHermesFormat,     &kLlama3Format,
      &kGemma4Format,      &kHarmonyFormat,     &kDeepSeekV3Format, &kDeepSeekV31Format,
      &kDeepSeekV32Format, &kDeepSeekV4Format,  &kKimiK2Format,     &kMuseFormat,
      &kInklingFormat,     &kMistralListFormat, &kMistralFormat,    &kLfm2Format,
      &kSmolLm2Format,     &kSmolLm3Format};
  return kFormats;
}

const CallFormat* recognize_call_format(std::string_view prompt) {
  for (const CallFormat* format : all_call_formats()) {
    if (format->recognizes != nullptr && format->recognizes(prompt)) return format;
  }
  return nullptr;
}

const CallFormat& implied_call_format(std::string_view template_source,
                                      const HasMarker& has_marker) {
  for (const CallFormat* format : all_call_formats()) {
    if (format->suits != nullptr && format->suits(template_source, has_marker)) return *format;
  }
  return kGenericFormat;
}

bool can_write_in_name(const CallFormat& format, char byte) {
  return static_cast<unsigned char>(byte) > ' ' && !contains("\"\\<>", byte) &&
         !contains(format.reserved_bytes, byte);
}

Pattern one_of(std::string_view bytes) {
  return Pattern::choice(transformed(bytes, [](char byte) { return literal({&byte, 1}); }));
}

Pattern counted(Pattern pattern, size_t& total) {
  total += pattern.node().steps;
  if (total > grammar::kMaxToolSteps) {
    fail<SchemaError>("the tools' schemas together are too complex to enforce; send fewer tools");
  }
  return pattern;
}

Pattern naming_tool(const Tool& tool, const std::function<Pattern()>& make) {
  try {
    return make();
  } catch (const SchemaError& error) {
    fail<SchemaError>("the parameters of {}: {}", tool.name, error.what());
  }
}

Pattern any_tool(Tools tools, const std::function<Pattern(const Tool&)>& pattern_of) {
  size_t size = 0;
  return Pattern::choice(transformed(tools, [&](const Tool& tool) {
    return naming_tool(tool, [&] { return counted(pattern_of(tool), size); });
  }));
}

}  // namespace lathe::reply
