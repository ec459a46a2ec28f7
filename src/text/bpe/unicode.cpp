#include "text/bpe/unicode.h"

#include <utf8proc.h>

#include <algorithm>

namespace lathe::bpe {
namespace {

constexpr Character kStrayByte = {0xFFFD, 1};

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {0, 0};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                       static_cast<utf8proc_ssize_t>(text.size()), &code);
  if (length <= 0) return kStrayByte;
  return {static_cast<char32_t>(code), static_cast<size_t>(length)};
}

Character last_character(std::string_view text) {
  if (text.empty()) return {0, 0};
  for (size_t length = std::min<size_t>(4, text.size()); length > 0; --length) {
    const Character character = first_character(text.substr(text.size() - length));
    if (character.length == length) return character;
  }
  return kStrayByte;
}

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  // From Lu to Nl lie the letters, the marks, the decimal digits and the letter-like numbers.
  const utf8proc_category_t category = category_of(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_joiner;
}

}  // namespace lathe::bpe
