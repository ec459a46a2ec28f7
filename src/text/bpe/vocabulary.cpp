#include "text/bpe/vocabulary.h"

#include <algorithm>
#include <functional>

#include "base/strings.h"
#include "base/utf8.h"
#include "text/bpe/unicode.h"

namespace lathe::bpe {
namespace {

// Visible Latin-1 characters stand for themselves; the 68 other bytes take U+0100 onwards.
struct ByteSpelling {
  std::array<char32_t, 256> code_of{};
  std::array<int, 256 + 68> byte_of{};

  constexpr ByteSpelling() {
    byte_of.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of[byte] = visible ? static_cast<char32_t>(byte) : spare++;
      byte_of[code_of[byte]] = byte;
    }
  }
};
constexpr ByteSpelling kByteSpelling;

// A spelling with a character that stands for no byte is taken literally.
std::string unspell_bytes(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto [code, length] = utf8::first_character(rest);
    if (code >= kByteSpelling.byte_of.size() || kByteSpelling.byte_of[code] < 0) {
      return std::string(spelling);
    }
    bytes += static_cast<char>(kByteSpelling.byte_of[code]);
    rest.remove_prefix(length);
  }
  return bytes;
}

std::string piece_of(std::string_view spelling, TokenType type, const Spec& spec) {
  if (type == TokenType::kUnused) return {};
  if (type == TokenType::kControl || type == TokenType::kUnknown) return std::string(spelling);
  if (spec.algorithm == Algorithm::kWordPiece) {
    return spelling.starts_with(kContinuationMark)
               ? std::string(spelling.substr(kContinuationMark.size()))
               : fmt::format(" {}", spelling);
  }
  if (spec.alphabet == Alphabet::kCharacters) return replaced(spelling, kSpaceMark, " ");
  return type == TokenType::kUserDefined ? std::string(spelling) : unspell_bytes(spelling);
}

// Gemma's vocabulary adds these so that web pages take fewer tokens.
bool is_html_tag(std::string_view text) {
  constexpr std::string_view kElements =
      "a b blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li s "
      "span strong sub sup table tbody td tfoot th thead tr u ul";
  if (!text.starts_with('<') || !text.ends_with('>')) return false;
  text.remove_prefix(text.starts_with("</") ? 2 : 1);
  text.remove_suffix(1);
  return is_in_list(text, kElements);
}

}  // namespace

void spell_bytes(std::string_view bytes, std::string& spelling) {
  spelling.clear();
  for (const uint8_t byte : bytes) utf8::append(spelling, kByteSpelling.code_of[byte]);
}

Vocabulary::Vocabulary(const Spec& spec)
    : spellings_(spec.tokens),
      types_(spec.types),
      index_(spec.tokens.size()),
      adds_words_(spec.algorithm != Algorithm::kBpe) {
  index_spellings();
  std::vector<int> byte_of(size(), -1);
  for (int byte = 0; byte < 256; ++byte) {
    std::string name;
    if (spec.alphabet == Alphabet::kBytes) {
      spell_bytes(std::string(1, static_cast<char>(byte)), name);
    } else {
      name = fmt::format("<0x{:02X}>", byte);
    }
    byte_tokens_[byte] = find(name);
    if (byte_tokens_[byte] != kNoToken) byte_of[byte_tokens_[byte]] = byte;
  }
  for (size_t id = 0; id < size(); ++id) {
    pieces_.push_back(byte_of[id] < 0 ? piece_of(spellings_[id], types_[id], spec)
                                      : std::string(1, static_cast<char>(byte_of[id])));
  }
}

void Vocabulary::index_spellings() {
  for (Token token = 0; token < static_cast<Token>(size()); ++token) {
    const std::string_view text = spelling(token);
    if (text.empty()) continue;
    if (type(token) == TokenType::kNormal) longest_text_ = std::max(longest_text_, text.size());
    Token& slot = index_.slot(std::hash<std::string_view>()(text),
                              [&](Token other) { return spelling(other) == text; });
    // An added token may be spelled like an ordinary one, which is then the one that merges mean.
    if (slot == kNoToken || type(slot) != TokenType::kNormal) slot = token;
  }
}

Token Vocabulary::find(std::string_view spelling) const {
  return index_.find(std::hash<std::string_view>()(spelling),
                     [&](Token token) { return spellings_[token] == spelling; });
}

Token Vocabulary::find_text(std::string_view spelling) const {
  const Token token = find(spelling);
  return token != kNoToken && is_text(token) ? token : kNoToken;
}

bool Vocabulary::is_text(Token token) const {
  if (type(token) != TokenType::kUserDefined) return type(token) == TokenType::kNormal;
  return adds_words_ || utf8::leading(piece(token), is_white_space) == piece(token).size() ||
         is_html_tag(piece(token));
}

}  // namespace lathe::bpe
