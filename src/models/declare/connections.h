#pragma once

#include "models/declare/declaration.h"
#include "parts/connections.h"

namespace lathe {

// Both give the model its several residual streams. By default the head reads their mean.
GatedConnection read_gated_streams(Declaration& model);
BalancedConnection read_balanced_streams(Declaration& model);

// A block of two halves, each with a connection of its own.
Block connect(const Layer& layer, const GatedConnection& settings, Residual mixer,
              Residual feed_forward);
Block connect(const Layer& layer, const BalancedConnection& settings, Residual mixer,
              Residual feed_forward);

// Has the head read a gated mix of the streams.
void declare_last_mix(Declaration& model, const GatedConnection& settings);
// The same for a prediction head, whose tensors' names start as that layer's.
std::shared_ptr<const Connection> declare_head_mix(const Layer& head,
                                                   const GatedConnection& settings);
// Has the head read a weighted sum of the streams.
void declare_last_mix(Declaration& model, BalancedConnection connection);

}  // namespace lathe
