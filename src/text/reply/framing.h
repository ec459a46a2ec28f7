#pragma once

#include <span>
#include <string_view>

#include "text/reply/markup.h"

namespace lathe::reply {

// A reply that is a series of blocks, each with a header that says what it holds.
struct Blocks {
  enum class Part { kReasoning, kAnswer, kCall };

  std::string_view start;                            // comes before each header
  std::span<const std::string_view> header_ends;     // a header runs through one of these
  std::span<const std::string_view> answer_headers;  // the usual one first
  Part (*part_of)(std::string_view header);          // which may be one that no grammar held
};

// How a family of models sets its reasoning apart from its answer.
struct Framing {
  std::string_view sign{};  // in the source of its chat templates, and of no others
  // In a reply of blocks, these are the header of reasoning and the end of any block.
  std::string_view reasoning_open;
  std::string_view reasoning_close;
  std::string_view padding{};  // follows each of the two where reasoning is empty
  const Blocks* blocks = nullptr;
  Markup markup;
  // Those that the models know, if their templates cannot tell; with a space between them.
  std::string_view efforts{};
  std::string_view effort_variable = "reasoning_effort";
};

extern const Framing kThinkFraming, kGemma4Framing, kHarmonyFraming, kMuseFraming, kInklingFraming,
    kMistralFraming;

std::span<const Framing* const> all_framings();
// `kThinkFraming` if the template shows the sign of no other.
const Framing& framing_of_template(std::string_view source);

}  // namespace lathe::reply
