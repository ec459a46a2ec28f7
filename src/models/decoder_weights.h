#pragma once

#include <optional>
#include <vector>

#include "models/decoder_settings.h"

namespace lathe {

struct FeedForwardWeights {
  Weight norm;
  LinearWeights gate, up, down;  // beside routed experts, those that are shared, if any
  Weight sub_norm, output_norm;
  std::optional<ExpertWeights> experts;
};

struct BlockWeights {
  Weight attention_norm;
  LinearWeights query, key, value, output;
  Weight query_norm, key_norm;
  Weight attention_sub_norm, attention_output_norm;
  size_t window = 0;
  LatentWeights latent;  // in place of all but the first of those
  FeedForwardWeights feed_forward;
};

struct DecoderWeights {
  Weight embedding;
  std::vector<BlockWeights> blocks;
  Weight final_norm;
  Weight head;  // the embedding again, if they are tied
};

// The start of the names of a block's tensors.
Name block_name(size_t layer);

DecoderWeights declare_decoder_weights(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                       const DecoderSettings& settings, Manifest& manifest);

}  // namespace lathe
