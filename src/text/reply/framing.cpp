#include "text/reply/framing.h"

#include <array>

#include "base/strings.h"

namespace lathe::reply {

constexpr Framing kThinkFraming{.reasoning_open = "<think>",
                                .reasoning_close = "</think>",
                                .padding = "\n\n",
                                .markup = {.other_markers = "<think> </think>"}};

std::span<const Framing* const> all_framings() {
  static constexpr std::array kFramings = {&kThinkFraming, &kGemma4Framing,  &kHarmonyFraming,
                                           &kMuseFraming,  &kInklingFraming, &kMistralFraming};
  return kFramings;
}

const Framing& framing_of_template(std::string_view source) {
  for (const Framing* framing : all_framings()) {
    if (!framing->sign.empty() && contains(source, framing->sign)) return *framing;
  }
  return kThinkFraming;
}

}  // namespace lathe::reply
