#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "text/bpe/spec.h"
#include "text/bpe/traced_text.h"

namespace lathe::bpe {

// Finds added tokens in a text: the leftmost first, and there the longest.
class AddedTokens {
 public:
  struct Entry {
    std::string text;
    AddedToken options;
    // How many bytes at the end of `text` must not be the request's; 0 unless it is a marker.
    size_t guarded;
  };

  struct Match {
    Token token;
    size_t begin;  // includes the white space that the token swallows
    size_t end;
  };

  explicit AddedTokens(std::vector<Entry> entries);

  std::optional<Match> next(const TracedText& source, size_t from) const;

 private:
  const Entry* longest_at(const TracedText& source, size_t begin) const;

  std::vector<Entry> entries_;  // sorted, so that those with one prefix are a range
  std::bitset<256> first_bytes_;
};

}  // namespace lathe::bpe
