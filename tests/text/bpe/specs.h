#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/pre_tokenizers.h"
#include "text/bpe/spec.h"
#include "text/bpe/vocabulary.h"
#include "text/tokenizer.h"

// Tokenizers that are small enough to follow by hand. Ids 0 to 255 are the bytes.
namespace lathe::bpe {

inline Token add_token(Spec& spec, std::string_view spelling, TokenType type = TokenType::kNormal) {
  spec.tokens.push_back(spelling);
  spec.types.push_back(type);
  return static_cast<Token>(spec.tokens.size() - 1);
}

inline Token add_marker(Spec& spec, std::string_view text, TokenType type = TokenType::kControl,
                        AddedToken options = {}) {
  options.token = add_token(spec, text, type);
  spec.added.push_back(options);
  return options.token;
}

inline Token add_merge(Spec& spec, const std::string& left, const std::string& right) {
  spec.merges.push_back(left);
  spec.merges.push_back(right);
  return add_token(spec, left + right);
}

inline Spec byte_level_spec(std::string_view pre = "gpt-2") {
  Spec spec;
  spec.source = "test.gguf";
  spec.pre = pre_tokenizer_named(pre).pre;
  std::string spelling;
  for (int byte = 0; byte < 256; ++byte) {
    spell_bytes(std::string(1, static_cast<char>(byte)), spelling);
    add_token(spec, spelling);
  }
  return spec;
}

inline Spec sentencepiece_spec(SpacePrefix prefix = SpacePrefix::kEach) {
  Spec spec;
  spec.source = "test.gguf";
  spec.alphabet = Alphabet::kCharacters;
  spec.space_prefix = prefix;
  spec.marks_spaces_early = prefix == SpacePrefix::kEach;
  spec.byte_fallback = true;
  for (int byte = 0; byte < 256; ++byte) {
    add_token(spec, fmt::format("<0x{:02X}>", byte), TokenType::kByte);
  }
  for (const char* character : {"▁", "a", "b", "c"}) add_token(spec, character);
  return spec;
}

inline std::vector<std::string> pieces_of(const Tokenizer& tokenizer,
                                          const std::vector<Token>& tokens) {
  std::vector<std::string> pieces(tokens.size());
  std::transform(tokens.begin(), tokens.end(), pieces.begin(),
                 [&](Token token) { return tokenizer.piece(token); });
  return pieces;
}

inline std::vector<Token> parsed(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, Tokenizer::Specials::kParse);
}

}  // namespace lathe::bpe
