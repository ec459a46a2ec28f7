#pragma once

#include <span>

#include "base/error.h"
#include "layers/compute.h"
#include "layers/pass.h"
#include "layers/rows.h"
#include "layers/weight.h"

namespace lathe {

// Reads each token's row from the file, so the table takes no memory of its own.
class Embedding {
 public:
  explicit Embedding(const Weight& table) : table_(*table.tensor) {}

  void look_up(Compute& compute, std::span<const Row> rows, Rows out) const {
    compute.pool.for_each(rows.size(), [&](size_t row, size_t /*thread*/) {
      const auto token = static_cast<size_t>(rows[row].token);
      if (token >= table_.rows()) fail("token {} is outside the vocabulary", rows[row].token);
      table_.decode_rows(token, out.span(row));
    });
  }

 private:
  Tensor table_;
};

}  // namespace lathe
