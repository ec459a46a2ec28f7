#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/traced_text.h"

namespace lathe::bpe {

// SentencePiece's compiled rules of normalisation: the size of a double-array trie, that trie, and
// the replacements that its leaves point to.
class CharacterMap {
 public:
  // Throws if `compiled` is damaged.
  explicit CharacterMap(std::string_view compiled);

  // As the `tokenizers` package applies it: to a short grapheme as a whole, or else to each of its
  // characters.
  TracedText apply(const TracedText& source) const;

 private:
  // That of the shortest rule with which `text` begins.
  std::optional<std::string_view> replacement(std::string_view text) const;

  std::vector<uint32_t> nodes_;
  std::string replacements_;  // each ends with a zero byte
};

}  // namespace lathe::bpe
