#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/vocabulary.h"

namespace lathe::bpe {

// BERT's tokenizer. It splits at white space and around punctuation, and then takes the longest
// token that fits, again and again. A word that cannot be finished so is one unknown token.
class WordPiece {
 public:
  // Keeps a reference to `vocabulary`.
  WordPiece(const Spec& spec, const Vocabulary& vocabulary);

  void encode(std::string_view text, std::vector<Token>& tokens) const;

 private:
  void encode_word(std::string_view word, size_t characters, std::vector<Token>& tokens) const;
  // Removes it from `rest`. Gives `kNoToken` if there is none.
  Token take_longest(std::string_view& rest, std::string_view mark) const;

  const Vocabulary& vocabulary_;
  Token unknown_;
  size_t longest_word_;
};

}  // namespace lathe::bpe
