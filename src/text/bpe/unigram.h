#pragma once

#include <string_view>
#include <vector>

#include "text/bpe/vocabulary.h"

namespace lathe::bpe {

// SentencePiece's unigram model: a word becomes the tokens whose scores have the largest sum. A run
// of characters that no token covers is one unknown token.
class Unigram {
 public:
  // Keeps a reference to `vocabulary`.
  Unigram(const Spec& spec, const Vocabulary& vocabulary);

  void encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  const Vocabulary& vocabulary_;
  std::vector<float> scores_;
  Token unknown_;
  double unknown_score_;
};

}  // namespace lathe::bpe
