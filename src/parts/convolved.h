#pragma once

#include "parts/block_sums.h"
#include "parts/convolution.h"
#include "parts/grouped_attention.h"

// Parts that read a mix of block sums, and convolve their results over the last few positions.
namespace lathe {

// Grouped attention without RoPE. Each query brings its own sink, and its own bias for each of the
// nearest distances. Keys and values are convolved, and lengths are limited in place of norms.
struct RelativeAttention : Part {
  // Gives heads whose channels have gains, and whose length is then limited.
  struct LimitedHeads {
    LinearWeights linear;
    Weight gains;  // a row for each head
    float limit = 0;
  };
  struct ConvolvedHeads {
    LinearWeights linear;
    Convolution convolution;
    LinearWeights own_taps;  // for each head; optional
  };

  AttentionShape shape;
  size_t window = 0;
  // Past `growth_start` positions, scores are multiplied by 1 + growth * log(positions / that).
  float growth = 0;
  size_t growth_start = 1;
  float value_epsilon = 0;

  SumsInput input;  // of the queries, the keys and the values
  LimitedHeads query, relation;
  LinearWeights biases;  // from a head of `relation`, for the farthest distance first
  ConvolvedHeads key, value;
  LinearWeights sinks, gate, output;
  Convolution after;

  std::vector<StreamShape> streams(CacheTypes types) const override {
    return head_streams(shape, window, types);
  }
  std::vector<StateShape> states() const override {
    return {key.convolution.shape.state(), value.convolution.shape.state(), after.shape.state()};
  }
  void add_costs(PartCosts& costs) const override { costs.per_seen += 2 * shape.query_width(); }
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

struct ConvolvedExperts : Part {
  SumsInput input;
  ExpertWeights routed;
  Convolution after;

  std::vector<StateShape> states() const override { return {after.shape.state()}; }
  void add_costs(PartCosts& costs) const override { costs.experts += routed.router.experts; }
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
