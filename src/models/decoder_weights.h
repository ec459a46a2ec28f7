#pragma once

#include <vector>

#include "layers/attention.h"
#include "layers/linear.h"
#include "layers/rope.h"
#include "models/decoder.h"

namespace lathe {

struct DecoderSettings {
  Dimensions dimensions;
  AttentionShape attention;
  size_t feed_forward = 0;
  float epsilon = 0;
  RopeSettings rope;
};

struct BlockWeights {
  Weight attention_norm;
  LinearWeights query, key, value, output;
  Weight query_norm, key_norm;
  Weight feed_forward_norm;
  LinearWeights gate, up, down;
};

struct DecoderWeights {
  Weight embedding;
  std::vector<BlockWeights> blocks;
  Weight final_norm;
  Weight head;  // the embedding again, if they are tied
};

DecoderSettings read_decoder_settings(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                      Manifest& manifest);

GgufSettings write_decoder_settings(const Settings& stated, const DecoderTraits& traits,
                                    const DecoderSettings& settings);

DecoderWeights declare_decoder_weights(const Checkpoint& checkpoint, const DecoderTraits& traits,
                                       const DecoderSettings& settings, Manifest& manifest);

}  // namespace lathe
