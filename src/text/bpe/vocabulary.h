#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/hash_index.h"
#include "text/bpe/spec.h"

namespace lathe::bpe {

constexpr Token kNoToken = HashIndex::kAbsent;

// Writes raw bytes as a byte-level vocabulary spells them: " a" is "Ġa".
void spell_bytes(std::string_view bytes, std::string& spelling);

// The tokens of a valid `Spec`, by id and by spelling.
class Vocabulary {
 public:
  explicit Vocabulary(const Spec& spec);

  size_t size() const { return types_.size(); }
  TokenType type(Token token) const { return types_[token]; }
  std::string_view spelling(Token token) const { return spellings_[token]; }
  // The bytes that the token stands for.
  std::string_view piece(Token token) const { return pieces_[token]; }

  // These give `kNoToken` if there is none.
  Token find(std::string_view spelling) const;
  Token find_text(std::string_view spelling) const;  // see `is_text`
  Token byte_token(char byte) const { return byte_tokens_[static_cast<uint8_t>(byte)]; }

  // Whether a request's text may become this token. Of the added tokens only runs of white space
  // and HTML's tags may, unless they are special: the rest are markers. An encoder's tokenizer has
  // no markers but the special ones, since what a fine-tune adds to it are words.
  bool is_text(Token token) const;
  // The bytes of the longest spelling of an ordinary token.
  size_t longest_text() const { return longest_text_; }

 private:
  void index_spellings();

  StringList spellings_;
  StringList pieces_;
  std::vector<TokenType> types_;
  HashIndex index_;
  bool adds_words_;
  size_t longest_text_ = 0;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace lathe::bpe
