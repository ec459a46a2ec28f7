#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "engine/request.h"

namespace lathe {

// The bytes of a token, as `Tokenizer::piece` gives them.
using Spelling = std::function<std::string_view(Token)>;

// Lowers the logit of each token that has followed the end of `history` before. Breakers are
// sought in the text, so they count however it was cut into tokens. An image is one too.
void penalize_repeats(const DryOptions& options, std::span<const Token> history,
                      const Spelling& spelling, std::span<float> logits);

}  // namespace lathe
