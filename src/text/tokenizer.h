#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/marked_text.h"

namespace lathe {

class Checkpoint;
namespace bpe {
struct Spec;
}
namespace grammar {
struct TokenIndex;
}

// BPE, WordPiece or Unigram, from either container. Safe to share between threads.
class Tokenizer {
 public:
  enum class Specials { kParse, kAsText };

  // `encode` throws past this. It needs some tens of bytes of memory for each byte of one word.
  static constexpr size_t kMaxTextBytes = 64'000'000;

  explicit Tokenizer(const Checkpoint& checkpoint);
  explicit Tokenizer(const bpe::Spec& spec);
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Takes any bytes, and adds no BOS.
  std::vector<Token> encode(std::string_view text, Specials specials) const;
  // Parses special tokens only outside the spans that came from the request.
  std::vector<Token> encode(const MarkedText& text) const;
  // Nothing unless the text, with special tokens parsed, is exactly one.
  std::optional<Token> single_token(std::string_view text) const;
  // Puts BOS in front if the model asks for one and `tokens` lacks it.
  std::vector<Token> with_bos(std::vector<Token> tokens) const;
  // What the model's files ask to append to a whole text, such as the EOS at which an embedding
  // model is pooled. A prompt that is to be continued does not get them.
  std::span<const Token> trailing_tokens() const;
  // `with_bos`, and then those.
  std::vector<Token> with_added_tokens(std::vector<Token> tokens) const;
  // What goes between the two texts of a pair, and whether the second is a segment of its own.
  std::span<const Token> pair_separator() const;
  bool marks_second_text() const;

  // The bytes that a token adds in the middle of a text, which may be part of a character. A
  // special token gives its name, and an id past `size()`, which pads some models, gives none.
  std::string_view piece(Token token) const;
  // The inverse of `encode`: also drops the space that SentencePiece puts before a text.
  std::string decode(std::span<const Token> tokens) const;
  // Whether encoding puts a space before a text, so that a reply's first space is no content.
  bool adds_space_prefix() const;

  size_t size() const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // Whether the token is markup that replies leave out, such as `<|im_start|>`.
  bool is_control(Token token) const;
  // Whether the token ends a reply: any EOS that the model declares, or an end-of-turn marker.
  bool ends_generation(Token token) const;

  // For grammars. It is built by the first call.
  std::shared_ptr<const grammar::TokenIndex> token_index() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace lathe
