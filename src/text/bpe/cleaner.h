#pragma once

#include <optional>

#include "text/bpe/character_map.h"
#include "text/bpe/spec.h"

namespace lathe::bpe {

// Applies a `Cleaning`, up to its splitting.
class Cleaner {
 public:
  explicit Cleaner(Cleaning cleaning);

  TracedText clean(TracedText text) const;

 private:
  TracedText clean_characters(const TracedText& source) const;
  void append_letter(char32_t code, std::string& text) const;

  Cleaning steps_;
  std::optional<CharacterMap> map_;
};

// Leaves one space between words, and none at either end.
TracedText with_single_spaces(const TracedText& source);

}  // namespace lathe::bpe
