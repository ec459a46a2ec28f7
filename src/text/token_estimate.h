#pragma once

#include <optional>
#include <string_view>

namespace lathe {

class Tokenizer;

// About how many tokens a text has, if it is over 2 MB and its start alone has more than `most`.
// The work follows `most` and not the text, so it spares tokenizing what will be refused.
std::optional<size_t> estimate_tokens_if_over(size_t most, std::string_view text,
                                              const Tokenizer& tokenizer);

}  // namespace lathe
