#pragma once

#include <algorithm>

#include "device/device.h"

namespace lathe {

// All heads share one cached row for each position as their key. Its first `rank` channels are also
// their value.
struct LatentShape {
  size_t heads = 0;
  size_t width = 0;
  size_t rank = 0;
};

// A stream with one vector for each `group` consecutive positions, which must divide a page's.
struct GroupedStream {
  Stream stream;
  size_t group = 1;
};

// For each row, the groups of positions that it sees: their numbers as integers, in ascending
// order. It also sees its own group if that is incomplete.
struct Picks {
  Rows rows = {};  // without any, every row sees every position
  size_t group = 1;
};

// One vector for each complete run of `ratio` positions, stored at the run's last position. A run
// may be longer than a page, and then only some pages use their place.
struct Summaries {
  Stream stream;
  size_t ratio = 0;  // a power of two, or 0 if there are none
  Rows picks = {};   // as in `Picks`, but no incomplete run is seen

  GroupedStream stored() const { return {stream, std::min(ratio, kPagePositions)}; }
  size_t seen_from(size_t position) const {
    const size_t complete = ratio == 0 ? 0 : (position + 1) / ratio;
    return picks.count == 0 ? complete : std::min(complete, picks.width);
  }
};

// The earlier positions that a group also covers; see `SparseAttention::pool`.
inline size_t pooled_overlap(size_t group, Rows biases, Rows out) {
  return biases.count > 0 && biases.width > out.width ? group : 0;
}

// A row that needs none is left out of the picks, and sees every position.
constexpr bool needs_picks(size_t position, size_t group, size_t picked_groups) {
  return (position + 1) / group > picked_groups;
}

// Attention in which each row has a list of positions of its own, and the index that makes those
// lists. The cache holds whole vectors, so that reading one costs nothing of its neighbours.
class SparseAttention {
 public:
  virtual ~SparseAttention() = default;

  // Gives `out` a row for each of `places` that ends a group: the mean of the group's keys. With
  // `biases`, which has a row for each place in a group, an input is a key and then its logits,
  // and each channel is weighted by the softmax of logit + bias. The state keeps the inputs of the
  // incomplete group. If `biases` is twice as wide as `out`, so are keys and logits, and groups
  // overlap: one softmax covers the first halves of the group before, which the state also keeps,
  // and the second halves of this one.
  virtual void pool(const State& state, const Places& places, size_t group, Rows inputs,
                    Rows biases, Rows out) = 0;
  // Rounds each row to the stream's type, as the vector of its position's group.
  virtual void store(const GroupedStream& cached, const Places& places, Rows rows) = 0;
  // Picks the complete groups that score highest: the sum over heads of weight * max(0, query .
  // key), where the weights are 1 if there are none. Keys are f16, and ties go to the earlier.
  virtual void pick(const GroupedStream& keys, const Places& places, size_t heads, Rows queries,
                    Rows weights, Rows picks) = 0;

  // Replaces the first `rank` channels of each head's query by its result.
  virtual void attend_latent(const Stream& stream, const LatentShape& shape, const Places& places,
                             float scale, const Picks& picks, Rows queries) = 0;
  // Replaces each head's query by its result. All heads share rows that are both key and value:
  // those of the softmax's window, and the summaries, whose stream has the same type.
  virtual void attend_summarised(const Stream& recent, const Summaries& summaries, size_t heads,
                                 const Places& places, const Softmax& softmax, Rows queries) = 0;
  // Grouped-query attention. Its streams are laid out otherwise than those of `Device::attend`.
  virtual void store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                           Rows values) = 0;
  // Replaces the queries by their results.
  virtual void attend(const CachedHeads& cached, const Places& places, float scale,
                      const Picks& picks, Rows queries) = 0;
};

}  // namespace lathe
