#pragma once

#include "models/declare/feed_forward.h"

namespace lathe {

struct ExpertSettings {
  RouterSettings router = {};
  GatedActivation activation = {};
  size_t hidden = 0;        // of one expert
  size_t shared = 0;        // experts that every row takes, stored as one wide feed-forward
  size_t dense_layers = 0;  // the first layers have no experts
  // There is one shared expert, with a gate and a width of its own.
  bool gates_shared = false;
  size_t shared_hidden = 0;  // of all shared experts together
};

// `usual` holds the family's values for what a file may leave out. An expert's width is read
// unless it has one.
ExpertSettings read_experts(Declaration& model, ExpertSettings usual);

// The limit within every feed-forward's SwiGLU; infinite for none.
float read_swiglu_limit(Declaration& model);

// See `ExpertWeights::by_token`.
Weight declare_expert_table(const Layer& layer, const RouterSettings& router);

// Only the settings, the router's matrix and its bias.
ExpertWeights declare_router(const Layer& layer, const ExpertSettings& settings);
MixtureOfExperts declare(const Layer& layer, const ExpertSettings& settings);

// The second half of a block, which is dense in the first layers and has experts in the rest.
Residual dense_or_experts(const Layer& layer, const GatedFeedForward& dense,
                          const ExpertSettings& experts);

}  // namespace lathe
