#pragma once

#include <optional>
#include <vector>

#include "text/bpe/added_tokens.h"
#include "text/bpe/cleaner.h"
#include "text/bpe/merger.h"
#include "text/bpe/spec.h"
#include "text/bpe/splitter.h"
#include "text/bpe/traced_text.h"
#include "text/bpe/unigram.h"
#include "text/bpe/vocabulary.h"
#include "text/bpe/word_piece.h"

namespace lathe::bpe {

// Text to tokens, in the order of the `tokenizers` package: added tokens, normalisation, the added
// tokens that are `normalized`, splitting into words, and each word's tokens.
class Encoder {
 public:
  // Keeps a reference to `vocabulary`.
  Encoder(const Spec& spec, const Vocabulary& vocabulary);

  std::vector<Token> encode(const TracedText& source) const;

 private:
  AddedTokens collect_added(const Spec& spec, const Vocabulary& vocabulary, bool normalized) const;
  TracedText normalize(TracedText stretch) const;
  void encode_words(TracedText stretch, bool starts_text, std::vector<Token>& tokens) const;

  Alphabet alphabet_;
  SpacePrefix space_prefix_;
  bool nfc_;
  bool marks_spaces_early_;
  bool splits_at_spaces_;
  Cleaner cleaner_;
  AddedTokens raw_added_;
  AddedTokens normalized_added_;
  Splitter splitter_;
  // It has one of these.
  std::optional<Merger> merger_;
  std::optional<WordPiece> word_piece_;
  std::optional<Unigram> unigram_;
};

}  // namespace lathe::bpe
