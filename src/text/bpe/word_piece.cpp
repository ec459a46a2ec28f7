#include "text/bpe/word_piece.h"

#include "base/utf8.h"
#include "text/bpe/unicode.h"

namespace lathe::bpe {

WordPiece::WordPiece(const Spec& spec, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), unknown_(spec.unknown.value()), longest_word_(spec.longest_word) {}

Token WordPiece::take_longest(std::string_view& rest, std::string_view mark) const {
  std::string spelling(mark);
  spelling += rest.substr(0, vocabulary_.longest_text());
  for (; spelling.size() > mark.size(); spelling.pop_back()) {
    const Token token = vocabulary_.find_text(spelling);
    if (token == kNoToken) continue;
    rest.remove_prefix(spelling.size() - mark.size());
    return token;
  }
  return kNoToken;
}

void WordPiece::encode_word(std::string_view word, size_t characters,
                            std::vector<Token>& tokens) const {
  const size_t first = tokens.size();
  while (!word.empty()) {
    const std::string_view mark = tokens.size() == first ? "" : kContinuationMark;
    const Token token = characters > longest_word_ ? kNoToken : take_longest(word, mark);
    if (token == kNoToken) {
      tokens.resize(first);
      return tokens.push_back(unknown_);
    }
    tokens.push_back(token);
  }
}

void WordPiece::encode(std::string_view text, std::vector<Token>& tokens) const {
  size_t start = 0;
  size_t characters = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = utf8::first_character(text.substr(at));
    const bool is_mark = is_punctuation(code);
    if (is_mark || is_white_space(code)) {
      encode_word(text.substr(start, at - start), characters, tokens);
      if (is_mark) encode_word(text.substr(at, size), 1, tokens);
      start = at + size;
      characters = 0;
    } else {
      ++characters;
    }
    at += size;
  }
  encode_word(text.substr(start), characters, tokens);
}

}  // namespace lathe::bpe
