#pragma once

#include <optional>

#include "parts/compressor.h"

namespace lathe {

// All heads share one cached row for each position, which is both key and value. One softmax covers
// a window of those, a sink, and any summaries: all of them, or those that an index picks. Since
// values are turned by RoPE too, the result is turned back by the query's position.
struct SummarisedAttention : Part {
  // Scores summaries by keys of its own; see `SparseAttention::pick`.
  struct Picker {
    size_t heads = 0;
    size_t picked = 0;
    Compressor keys = {};
    LinearWeights query = {}, head_weights = {};
  };

  size_t heads = 0;
  size_t head_size = 0;
  size_t query_rank = 0;
  size_t window = 0;
  size_t output_groups = 0;  // of heads, each with `output_rank` rows of `output_down`
  size_t output_rank = 0;
  size_t costed_positions = 0;  // up to which its cost grows with every position
  RopeSettings rope;
  std::optional<Compressor> compressor;
  std::optional<Picker> index;

  LinearWeights query_down, query, row, output_down, output;
  NormWeights query_norm, head_norm, row_norm;  // after `query_down`, `query` and `row`
  Weight sinks;

  std::vector<StreamShape> streams(CacheTypes types) const override;
  std::vector<StateShape> states() const override;
  void add_costs(PartCosts& costs) const override;
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
