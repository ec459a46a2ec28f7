#pragma once

#include <cstddef>
#include <string_view>

namespace lathe::bpe {

struct Character {
  char32_t code;  // U+FFFD for a byte that is not UTF-8
  size_t length;  // 0 only if the text is empty
};

Character first_character(std::string_view text);
Character last_character(std::string_view text);

// `\s` and `\w` as Unicode defines them.
bool is_white_space(char32_t code);
bool is_word_character(char32_t code);

}  // namespace lathe::bpe
