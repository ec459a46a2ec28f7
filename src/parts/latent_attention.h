#pragma once

#include <optional>

#include "parts/index.h"

namespace lathe {

// Multi-head latent attention: the cache has one short row for each position, which all heads
// share. It is sparse if an index, its own or an earlier layer's, picks the positions that a row
// sees.
struct LatentAttention : Part {
  // Where among the batch's side rows the picks lie, and how many positions each stands for.
  struct Sparsity {
    size_t slot = 0;
    size_t group = 1;
  };

  size_t heads = 0;
  size_t query_rank = 0;  // 0 if queries come straight from the input
  size_t rank = 0;        // of keys and values
  size_t plain_size = 0;  // a head's channels that are not rotated
  size_t value_size = 0;
  RopeSettings rope;       // may have no channels
  float score_factor = 1;  // scores are scaled by this over the root of a head's size
  std::optional<Index> index;
  std::optional<Sparsity> sparsity;

  LinearWeights query_down, query;
  LinearWeights down;      // to the cached row
  NormWeights query_norm;  // after `query_down`
  NormWeights norm;        // of the cached row's first `rank` channels
  WeightStack key_up;      // by head, from a query's plain channels to the latent
  WeightStack value_up;
  LinearWeights output;

  size_t head_size() const { return plain_size + rope.channels; }
  size_t cached_width() const { return rank + rope.channels; }

  std::vector<StreamShape> streams(CacheTypes types) const override;
  std::vector<StateShape> states() const override;
  void add_costs(PartCosts& costs) const override;
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
