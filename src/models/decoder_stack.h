#pragma once

#include <functional>
#include <span>
#include <vector>

#include "layers/carried.h"
#include "layers/embedding.h"
#include "layers/head.h"
#include "models/decoder_weights.h"

namespace lathe {

// What one loop keeps per position.
struct DecoderStreams {
  DecoderStreams(const DecoderSettings& settings, CacheTypes types);

  CacheLayout layout;
  std::vector<Attention> attention;  // by layer
  CarriedVector output;              // of the last block; empty unless the model loops
  CarriedVector exit_chance;         // one value; empty unless it has an exit gate
};

// Rows on their way through the blocks.
struct Trip {
  std::vector<Row> rows;
  std::vector<Place> places;
  Rows x;  // the residual stream
};

struct DecoderBlock {
  DecoderBlock(Compute& compute, const BlockWeights& weights, float epsilon,
               float sub_norm_epsilon);

  RmsNorm attention_norm;
  Linear query, key, value;
  RmsNorm query_norm, key_norm;
  size_t window;
  Linear output;
  RmsNorm attention_output_norm;
  RmsNorm feed_forward_norm;
  Linear gate, up, down;
  RmsNorm feed_forward_output_norm;
  RmsNorm attention_sub_norm, feed_forward_sub_norm;
};

// The loaded embedding, blocks and head of a decoder, for a family to arrange into its pass.
class DecoderStack {
 public:
  // Replaces each row's queries by what they attend to, once the layer's keys are stored.
  using Attend = std::function<void(size_t layer, const Trip& trip, Rows queries)>;

  DecoderStack(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
               CacheTypes types);

  const DecoderStreams& streams() const { return streams_; }
  const RmsNorm& final_norm() const { return final_norm_; }

  // The caller fills `x`.
  Trip begin(std::span<const Row> rows, std::span<const Place> places);
  void embed(const Pass& pass, const Row& row, std::span<float> out) const;
  // Takes the trip through every block, and fills `probed`. It keeps the rows that are read out or
  // go round again.
  void run(Compute& compute, const Pass& pass, Trip& trip, Rows probed, const Attend& attend = {});
  void read_out(Compute& compute, const Pass& pass, Rows x, Rows logits) {
    head_.read_out(compute, {x, &final_norm_}, pass.likeliest(), logits);
  }

 private:
  void probe(const kernels::Kernels& kernels, size_t blocks, const Trip& trip, Rows probed) const;
  Rows start_attention(Compute& compute, size_t layer, const Trip& trip, Rows angles);
  void add_branch(Compute& compute, const LinearInput& input, const Linear& linear,
                  const RmsNorm& norm, Rows x);

  DecoderSettings settings_;
  DecoderStreams streams_;
  Embedding embedding_;
  Rope rope_;
  std::vector<DecoderBlock> blocks_;
  RmsNorm final_norm_;
  Head head_;
  Scratch<float> residual_, queries_, keys_, values_, hidden_, branch_;
};

}  // namespace lathe
