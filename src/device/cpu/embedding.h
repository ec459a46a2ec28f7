#pragma once

#include <span>

#include "base/error.h"
#include "base/token.h"
#include "device/cpu/low_rank.h"
#include "device/device.h"
#include "device/weight.h"

namespace lathe {

// Reads each token's row from the file, so the table takes no memory of its own.
class CpuEmbedding final : public Embedding {
 public:
  explicit CpuEmbedding(const Weight& table) : table_(*table.tensor), update_(table) {}

  void look_up(Token token, float adapter_scale, std::span<float> out) const {
    const auto row = static_cast<size_t>(token);
    if (row >= table_.rows()) fail("token {} is outside the vocabulary", token);
    table_.decode_rows(row, out);
    update_.add_to(row, out, adapter_scale);
  }

 private:
  Tensor table_;
  LowRankRows update_;
};

}  // namespace lathe
