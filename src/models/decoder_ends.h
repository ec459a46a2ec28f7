#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "layers/embedding.h"
#include "layers/head.h"
#include "models/decoder_weights.h"

namespace lathe {

// Rows on their way through the blocks.
struct Trip {
  // Once the last block has its keys and values, most rows of a prompt have done their work. Keeps
  // those that are read out or go round again, here and in `beside`.
  void keep_wanted(const Pass& pass, std::initializer_list<Rows*> beside = {});

  std::vector<Row> rows;
  std::vector<Place> places;
  std::vector<Picks> picks;  // from the last layer with an index
  Rows x;                    // the residual stream
};

// What comes before and after a decoder's blocks: its embedding and its head.
class DecoderEnds {
 public:
  DecoderEnds(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights);

  const RmsNorm& final_norm() const { return final_norm_; }

  // The caller fills `x`.
  Trip begin(std::span<const Row> rows, std::span<const Place> places);
  // With all of the pass's rows embedded.
  Trip begin(Compute& compute, const Pass& pass, std::span<const Place> places);
  void embed(const Pass& pass, const Row& row, std::span<float> out) const;

  // Call before each block, with the number that are done. See `Row::probe`.
  void probe(const kernels::Kernels& kernels, size_t blocks, const Trip& trip, Rows probed) const;
  // Call after the last block. Keeps the rows that are read out or go round again.
  void finish(const kernels::Kernels& kernels, const Pass& pass, Trip& trip, Rows probed) const;
  void read_out(Compute& compute, const Pass& pass, Rows x, Rows logits) {
    head_.read_out(compute, {x, &final_norm_}, pass.likeliest(), logits);
  }

 private:
  Dimensions dimensions_;
  Embedding embedding_;
  RmsNorm final_norm_;
  Head head_;
  Scratch<float> residual_;
};

}  // namespace lathe
