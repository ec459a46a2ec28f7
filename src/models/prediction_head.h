#pragma once

#include "models/declare/manifest.h"
#include "parts/part.h"

namespace lathe {

// One more block, which guesses the token after the next (multi-token prediction, MTP). Its input
// at a position joins that token's embedding to the model's hidden state one position earlier, so
// its cache, like the model's, depends on no later token. It shares the model's embedding.
struct PredictionHead {
  explicit PredictionHead(const Checkpoint& checkpoint) : manifest(checkpoint) {}

  Manifest manifest;
  // With several, the hidden state is all residual streams, and each is joined to the embedding.
  size_t streams = 1;
  NormWeights token_norm, state_norm;          // may be absent
  LinearWeights join;                          // of those two, side by side
  LinearWeights state_join;                    // if it is there, `join` takes only the embedding
  Block block;                                 // keeps nothing within a window
  std::shared_ptr<const Connection> last_mix;  // of several streams
  NormWeights final_norm;                      // of one

  // An assistant, as Gemma 4 has, is narrower than its model and has no cache. It reads the
  // model's, and makes all guesses of a draft at the position of the first.
  bool is_assistant = false;
  Weight output;               // an assistant's own
  LinearWeights state_output;  // gives an assistant's hidden state the model's width
};

}  // namespace lathe
