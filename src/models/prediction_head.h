#pragma once

#include "models/declare/manifest.h"
#include "parts/part.h"

namespace lathe {

// One more block, which guesses the token after the next (multi-token prediction, MTP). Its input
// at a position joins that token's embedding to the model's hidden state one position earlier, so
// its cache, like the model's, depends on no later token. It shares the embedding and the output
// matrix.
struct PredictionHead {
  explicit PredictionHead(const Checkpoint& checkpoint) : manifest(checkpoint) {}

  Manifest manifest;
  NormWeights token_norm, state_norm;
  LinearWeights join;  // of those two, side by side
  Block block;         // has no window and no recurrent state
  NormWeights final_norm;
};

}  // namespace lathe
