#include "cli/word_wrap.h"

#include <utf8proc.h>

#include "base/utf8.h"

namespace lathe::cli {

void WordWrap::put_word(std::string& shown) {
  constexpr size_t kTabStop = 8;
  if (column_ == 0 && word_.starts_with("```")) is_in_code_ = !is_in_code_;
  size_t start = column_;
  for (const char space : gap_) start += space == '\t' ? kTabStop - start % kTabStop : 1;
  const bool may_break = column_ > 0 && !is_in_code_ && !is_in_long_word_;
  if (may_break && start + word_width_ > columns_) {
    gap_ = "\n";
    start = 0;
  }
  shown += gap_ + word_;
  column_ = start + word_width_;
  if (column_ > columns_) column_ = (column_ - 1) % columns_ + 1;
  gap_.clear();
  word_.clear();
  word_width_ = 0;
}

std::string WordWrap::add(std::string_view text, size_t columns) {
  columns_ = columns;
  std::string shown;
  while (!text.empty()) {
    const auto [code, size] = utf8::first_character(text);
    const auto width = static_cast<size_t>(utf8proc_charwidth(static_cast<int32_t>(code)));
    const bool is_space = code == ' ' || code == '\t' || code == '\n';
    // Chinese and Japanese have no spaces, and may break before any of their wide characters.
    if (is_space || width > 1) {
      if (!word_.empty()) put_word(shown);
      is_in_long_word_ = false;
    }
    (is_space ? gap_ : word_) += text.substr(0, size);
    if (!is_space) word_width_ += width;
    if (code == '\n') {
      shown += '\n';
      gap_.clear();
      column_ = 0;
    } else if (word_width_ > (is_in_long_word_ ? 0 : columns_)) {
      put_word(shown);
      is_in_long_word_ = true;
    }
    text.remove_prefix(size);
  }
  return shown;
}

std::string WordWrap::finish() {
  std::string shown;
  if (!word_.empty()) put_word(shown);
  return shown;
}

}  // namespace lathe::cli
