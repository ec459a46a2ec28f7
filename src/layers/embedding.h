#pragma once

#include <span>

#include "base/error.h"
#include "base/token.h"
#include "layers/low_rank.h"
#include "layers/weight.h"

namespace lathe {

// Reads each token's row from the file, so the table takes no memory of its own.
class Embedding {
 public:
  explicit Embedding(const Weight& table) : table_(*table.tensor), update_(table) {}

  void look_up(Token token, std::span<float> out) const {
    const auto row = static_cast<size_t>(token);
    if (row >= table_.rows()) fail("token {} is outside the vocabulary", token);
    table_.decode_rows(row, out);
    update_.add_to(row, out);
  }

 private:
  Tensor table_;
  LowRankRows update_;
};

}  // namespace lathe
