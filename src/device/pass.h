#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/token.h"
#include "formats/cache_format.h"

namespace lathe {

using PageId = uint32_t;
constexpr PageId kNoPage = UINT32_MAX;

// Recurrent states lie in slots, which are numbered as if they were the pages of this group.
constexpr uint32_t kStateGroup = UINT32_MAX;
// A slot has room for the inputs of this many drafted positions beyond its state.
constexpr size_t kMostLoggedRows = 16;

// Each group of a `CacheLayout` numbers its own pages.
struct GroupPage {
  uint32_t group = 0;
  PageId id = 0;

  bool operator<(const GroupPage& other) const {
    return group != other.group ? group < other.group : id < other.id;
  }
};

enum class Readout : uint8_t { kNone, kLogits };

// One position's way through the stored layers. The first loop starts from the token; a later
// one starts from what the loop before it left in the cache.
struct Row {
  static constexpr uint32_t kNoActivation = UINT32_MAX;
  static constexpr uint16_t kNoLayer = UINT16_MAX;

  uint32_t sequence = 0;  // an index into `Pass::sequences`
  uint32_t position = 0;
  Token token = 0;
  Readout readout = Readout::kNone;
  uint8_t loop = 0;
  // If not 0, only this many of its largest logits are wanted; others may be minus infinity.
  uint8_t likeliest = 0;
  // Asks for its hidden state after this many blocks. After all of them, it is also normalised.
  uint16_t hidden_layer = kNoLayer;
  // Where in `Pass::activations` its input starts, if that replaces the token's embedding.
  uint32_t activation = kNoActivation;
};

// How far the positions of a sequence go. An ordinary model has one loop.
struct Depth {
  size_t loops = 1;
  // Below 1, a position is read out at the first loop by which its exit gate has summed to this.
  float exit_threshold = 1;
  bool skips_after_exit = false;  // its later loops are then not computed, which changes answers

  bool operator==(const Depth&) const = default;
};

// How a sequence's recurrent state goes through a pass. Its steps are the replayed rows and then
// its rows of the pass, which are consecutive. No slot is both read and written, so a pass may be
// broken off, and a slot may be shared.
struct StatePath {
  struct Stop {
    uint32_t steps;  // after which the state is written
    PageId slot;
  };

  PageId from = kNoPage;  // without one, the state starts as zeros
  uint32_t replayed = 0;  // how many of the rows that `from` has logged turned out to be right
  // In ascending order. The steps after the last are drafts, whose inputs it logs.
  std::vector<Stop> stops = {};
};

// The consecutive positions of an image whose rows are more than further tokens to the model.
struct ImageSpan {
  uint32_t first = 0;
  uint32_t count = 0;
  uint32_t columns = 0;  // if not 0, its rows fill a grid this wide, line by line
  // Its rows may see each other both ways, so no pass ends inside it. A cached prefix may, because
  // it matches only the same image.
  bool is_whole = false;

  uint32_t end() const { return first + count; }
};

struct PassSequence {
  // By group, then position. `kNoPage` where a window has passed, or has yet to come.
  std::vector<std::vector<PageId>> pages;
  Depth depth;
  StatePath state = {};
  std::vector<ImageSpan> images = {};  // in ascending order, whether or not they are in this pass
  uint32_t second_text = UINT32_MAX;   // where it begins, for the first stage of a cross-encoder
};

struct PageCopy {
  uint32_t group = 0;
  PageId from = 0;
  PageId to = 0;
  uint32_t loops = 1;
};

// The unit of work: any mix of rows, taken through the stored layers once. It is plain data.
struct Pass {
  std::vector<PageCopy> copies;  // made first, in order
  std::vector<PassSequence> sequences;
  // For each row, its loop of every earlier position is in the cache or in this pass.
  std::vector<Row> rows;
  std::vector<float> activations;  // inputs that are no tokens, such as an image's rows
  float adapter_scale = 1;         // see `Device::scale_adapter`

  const Depth& depth_of(const Row& row) const { return sequences[row.sequence].depth; }
  // The `likeliest` that serves every row that is read out.
  size_t likeliest() const {
    size_t most = 0;
    for (const Row& row : rows) {
      if (row.readout == Readout::kNone) continue;
      if (row.likeliest == 0) return 0;
      most = std::max<size_t>(most, row.likeliest);
    }
    return most;
  }
  bool at_last_loop(const Row& row) const { return row.loop + size_t{1} == depth_of(row).loops; }
};

}  // namespace lathe
