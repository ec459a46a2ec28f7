#pragma once

#include <optional>
#include <string_view>

namespace lathe {

class Tokenizer;

// A text of up to this size is counted exactly.
constexpr size_t kQuickToTokenizeBytes = 2'000'000;

// About how many tokens a text has, if it is over `quick_bytes` and its start alone has more than
// `most`. The work follows `most` and not the text, so it spares tokenizing what will be refused.
std::optional<size_t> estimate_tokens_if_over(size_t most, std::string_view text,
                                              const Tokenizer& tokenizer,
                                              size_t quick_bytes = kQuickToTokenizeBytes);

}  // namespace lathe
