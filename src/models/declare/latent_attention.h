#pragma once

#include "models/declare/declaration.h"
#include "parts/latent_attention.h"

namespace lathe {

// With no weights yet, and no index.
LatentAttention read_latent_attention(Declaration& model);
// The same for a family without RoPE, whose inner norms have the model's epsilon.
LatentAttention read_unrotated_latent_attention(Declaration& model);

// Makes the attention sparse, and says of each layer whether it has an index of its own. One that
// has none takes the last one's picks.
std::vector<bool> read_index(Declaration& model, LatentAttention& attention);
// The same where every layer has an index, whose RoPE pairs one channel from each half.
std::vector<bool> read_unshared_index(Declaration& model, LatentAttention& attention);
// The same with an index that learns how to pool each group's keys, where only some layers attend.
std::vector<bool> read_pooling_index(Declaration& model, LatentAttention& attention,
                                     const std::vector<bool>& attends);

LatentAttention declare(const Layer& layer, LatentAttention attention, bool has_index);

}  // namespace lathe
