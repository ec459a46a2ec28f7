#pragma once

#include <functional>
#include <span>
#include <vector>

#include "layers/carried.h"
#include "models/decoder_ends.h"
#include "models/feed_forward.h"

namespace lathe {

// What one loop keeps per position.
struct DecoderStreams {
  DecoderStreams(const DecoderSettings& settings, CacheTypes types);

  CacheLayout layout;
  std::vector<Attention> attention;  // by layer
  CarriedVector output;              // of the last block; empty unless the model loops
  CarriedVector exit_chance;         // one value; empty unless it has an exit gate
};

struct DecoderBlock {
  DecoderBlock(Compute& compute, const DecoderSettings& settings, const BlockWeights& weights);

  RmsNorm attention_norm;
  Linear query, key, value;
  RmsNorm query_norm, key_norm;
  size_t window;
  RmsNorm attention_sub_norm;
  Linear output;
  RmsNorm attention_output_norm;
  FeedForward feed_forward;
};

// A loaded decoder with grouped-query attention, for a family to arrange into its pass.
class DecoderStack : public DecoderEnds {
 public:
  // Replaces each row's queries by what they attend to, once the layer's keys are stored.
  using Attend = std::function<void(size_t layer, const Trip& trip, Rows queries)>;

  DecoderStack(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
               CacheTypes types);

  const DecoderStreams& streams() const { return streams_; }

  // Takes the trip through every block, and fills `probed`. It keeps the rows that are read out or
  // go round again.
  void run(Compute& compute, const Pass& pass, Trip& trip, Rows probed, const Attend& attend = {});

 private:
  Rows start_attention(Compute& compute, size_t layer, const Trip& trip, Rows angles);

  DecoderSettings settings_;
  DecoderStreams streams_;
  Rope rope_;
  std::vector<DecoderBlock> blocks_;
  Scratch<float> queries_, keys_, values_;
  FeedForward::Workspace workspace_;
};

}  // namespace lathe
