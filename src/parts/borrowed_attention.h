#pragma once

#include "parts/grouped_attention.h"

namespace lathe {

// Attends to the keys and values of `kv_from`, from a position that has none there yet.
struct BorrowedAttention : GroupedAttention {
  explicit BorrowedAttention(GroupedAttention attention) : GroupedAttention(std::move(attention)) {}

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
