#pragma once

#include <string>
#include <string_view>

#include "text/reply/call_format.h"

// The generic format's wording. Small models are sensitive to it, so try any change on real ones.
namespace lathe::reply {

constexpr Advice kGenericAdvice{.after_several = "Now answer in plain text, or call the next tool.",
                                .most_repeats = 1,
                                .in_loop = "Now answer my question in a sentence."};

// Lists the tools, which are as OpenAI's, and ends by asking for the `form`.
std::string instructions_for_small_models(const Json& tools, std::string_view form);

}  // namespace lathe::reply
