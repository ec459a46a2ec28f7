#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"
#include "engine/drafting/hit_rate.h"

namespace lathe {

// Guesses that a text goes on as it did where its last tokens stood before. It marks itself at
// every token, whether its guess was used or not, so it knows its chances without ever wasting a
// row. A token takes the same time however long the text is.
class Lookup {
 public:
  struct Guess {
    std::vector<Token> tokens;
    std::vector<double> chances;  // that each is right, if those before it are
  };

  Lookup();

  // `text` must extend that of the last call. Its negative entries are never guessed.
  Guess guess(std::span<const Token> text, size_t most);

 private:
  struct Match {
    size_t next = 0;  // the position that follows it
    size_t length = 0;
  };

  void build_index(std::span<const Token> text);
  void take_last(std::span<const Token> text);

  // By the hash of an n-gram, the position that followed it last.
  std::vector<uint32_t> index_;
  std::vector<HitRate> rates_;  // by the length of the match
  size_t seen_ = 0;
  Match match_;
  size_t broke_at_ = 0;  // where a long match last led astray
};

}  // namespace lathe
