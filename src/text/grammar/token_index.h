#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "base/token.h"
#include "text/bpe/string_list.h"

namespace lathe {
class Tokenizer;
}

namespace lathe::grammar {

class TokenSet {
 public:
  explicit TokenSet(size_t tokens) : words_(divide_up(tokens, 64)) {}

  void insert(Token token) { words_[token >> 6] |= uint64_t{1} << (token & 63); }
  void erase(Token token) { words_[token >> 6] &= ~(uint64_t{1} << (token & 63)); }
  void insert(const TokenSet& others);
  bool empty() const;
  // Sets the logits of all other tokens to minus infinity.
  void keep_in(std::span<float> logits) const;

 private:
  std::vector<uint64_t> words_;
};

// Tokens by their bytes, in depth-first order, so that a walk reads memory from start to end.
struct TokenTrie {
  struct Entry {
    uint32_t after;        // the first entry that is not below this one
    uint32_t first_token;  // those that end here reach up to the next entry's first
    uint16_t depth;        // the bytes before this one
    uint8_t byte;
  };

  TokenTrie() = default;
  TokenTrie(std::vector<Token> members, const bpe::StringList& pieces);

  std::vector<Entry> entries;  // and one more that only ends the last one's tokens
  std::vector<Token> tokens;
};

// A vocabulary, arranged for finding the tokens that a grammar allows. Most tokens are plain: they
// consist of `plain_characters`. A string or free text takes those without a look at their bytes.
struct TokenIndex {
  explicit TokenIndex(const Tokenizer& tokenizer);

  // The plain tokens of at most so many characters.
  TokenSet plain_within(uint32_t characters) const;

  bpe::StringList pieces;  // what each token adds to a reply
  uint32_t longest = 0;    // in bytes
  std::vector<Token> endings;
  std::vector<Token> controls;  // other than those
  TokenTrie short_trie;         // the plain tokens of at most `kShortToken` bytes
  TokenTrie long_trie;          // the other plain ones
  TokenTrie other_trie;
  TokenSet plain;
  std::vector<std::vector<Token>> plain_by_length;
};

}  // namespace lathe::grammar
