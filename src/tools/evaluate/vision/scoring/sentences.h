#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/strings.h"

namespace lathe::vision_suite {

struct Word {
  enum class Type { kText, kNumber, kOrdinal, kMark };

  Type type = Type::kMark;
  std::string text;      // in lower case; a number in plain digits
  bool spelled = false;  // a number that was given in letters
};

// A sentence of prose, a line of a list or a table, or a JSON object.
struct Sentence {
  std::vector<Word> words;

  // These take any index, so that a neighbour can be asked for without a check. `list` has a space
  // between its words.
  const Word& operator[](size_t at) const;
  bool is(size_t at, std::string_view list) const { return is_in_list((*this)[at].text, list); }
  bool is(size_t at, Word::Type type) const { return (*this)[at].type == type; }

  // From `begin` up to `end`.
  bool has(size_t begin, size_t end, std::string_view list) const;
  bool has_only(size_t begin, size_t end, std::string_view list) const;
  size_t count_text(size_t begin, size_t end) const;
  size_t size() const { return words.size(); }
};

// Keeps words, numbers and the marks `, ; : | / + - ( )`. Emphasis, quotes, tags and the numbers of
// a list's items are dropped, and `<` or `>` before a number becomes a word.
std::vector<Sentence> split_sentences(std::string_view text);

}  // namespace lathe::vision_suite
