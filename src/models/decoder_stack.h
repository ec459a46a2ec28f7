#pragma once

#include <optional>
#include <vector>

#include "layers/carried.h"
#include "models/decoder_ends.h"
#include "models/feed_forward.h"

namespace lathe {

// What one loop keeps per position.
struct DecoderStreams {
  DecoderStreams(const DecoderSettings& settings, CacheTypes types, LayerRange layers);

  CacheLayout layout;
  std::vector<Attention> attention;  // by block
  CarriedVector output;              // of the last block; with the ends of a model that loops
  CarriedVector exit_chance;         // one value; beside that, if there is an exit gate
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

// A loaded decoder with grouped-query attention. A family with a pass of its own derives from it.
class DecoderStack : public DecoderEnds {
 public:
  DecoderStack(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
               CacheTypes types, LayerRange layers);

  void run(Compute& compute, Trip& trip) override;

 protected:
  const DecoderStreams& streams() const { return streams_; }
  // Replaces each row's queries by what they attend to, once the block's keys are stored.
  virtual void attend(Compute& compute, size_t layer, const Trip& trip, Rows queries);

 private:
  Rows start_attention(Compute& compute, size_t layer, const Trip& trip, Rows angles);

  DecoderSettings settings_;
  DecoderStreams streams_;
  Rope rope_;
  std::optional<Rope> window_rope_;
  std::vector<DecoderBlock> blocks_;
  Scratch<float> queries_, keys_, values_;
  FeedForward::Workspace workspace_;
};

}  // namespace lathe
