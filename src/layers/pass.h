#pragma once

#include <cstdint>
#include <vector>

#include "base/token.h"
#include "kernels/kernels.h"

namespace lathe {

using kernels::kPagePositions;
using PageId = uint32_t;

enum class Readout : uint8_t { kNone, kLogits };

struct Row {
  uint32_t sequence = 0;  // an index into `Pass::page_tables`
  uint32_t position = 0;
  Token token = 0;
  Readout readout = Readout::kNone;
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

// The unit of work: any mix of rows, taken through the layers once. It is plain data.
struct Pass {
  std::vector<PageCopy> copies;  // made first, in order
  std::vector<std::vector<PageId>> page_tables;
  // Every earlier position of a row's sequence is in the cache, or is a row of this pass.
  std::vector<Row> rows;
};

}  // namespace lathe
