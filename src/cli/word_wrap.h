#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lathe::cli {

// Breaks a streamed text into lines between words. It holds back the word that is being written,
// and leaves fenced code alone, so that a copy of it still runs.
class WordWrap {
 public:
  // Each returns what can be shown now. `text` has whole characters.
  std::string add(std::string_view text, size_t columns);
  std::string finish();

 private:
  void put_word(std::string& shown);

  size_t columns_ = 0;
  size_t column_ = 0;
  std::string gap_, word_;  // the white space before the word, and the word so far
  size_t word_width_ = 0;
  bool is_in_code_ = false;
  bool is_in_long_word_ = false;  // which the terminal breaks
};

}  // namespace lathe::cli
