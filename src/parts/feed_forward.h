#pragma once

#include <optional>

#include "parts/part.h"

namespace lathe {

// down * (activation(gate * x) * (up * x)).
struct GatedFeedForward : Part {
  size_t hidden = 0;
  GatedActivation activation;
  LinearWeights gate, up, down;
  NormWeights hidden_norm;  // before `down`; optional

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

// down * gelu(up * x).
struct PlainFeedForward : Part {
  size_t hidden = 0;
  Gelu form = Gelu::kExact;
  LinearWeights up, down;

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

// Each row takes the few experts that a router chooses, and any that all rows share.
struct MixtureOfExperts : Part {
  ExpertWeights routed;
  std::optional<GatedFeedForward> shared;
  LinearWeights shared_gate;  // if it is there, the sigmoid of its one output scales `shared`

  void add_costs(PartCosts& costs) const override { costs.experts += routed.router.experts; }
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

// A dense feed-forward and routed experts side by side, whose results are normalised apart. The
// router and the experts read the residual stream through norms of their own.
struct ExpertsBesideDense : Part {
  GatedFeedForward dense;
  ExpertWeights routed;
  Weight expert_factors;      // multiply each expert's result; optional
  NormWeights before_router;  // whose result is then divided by the root of its width
  NormWeights before_experts, after_experts, after_dense;

  void add_costs(PartCosts& costs) const override { costs.experts += routed.router.experts; }
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
