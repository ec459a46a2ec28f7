#pragma once

#include <optional>
#include <span>

#include "layers/embedding.h"
#include "layers/head.h"
#include "models/decoder_weights.h"

namespace lathe {

// What comes before and after a decoder's blocks: its embedding and its head. A family adds `run`.
class DecoderEnds : public Model {
 public:
  DecoderEnds(Compute& compute, const DecoderSettings& settings, const DecoderWeights& weights,
              LayerRange layers);

  void begin(Compute& compute, Trip& trip) override;
  void finish(Compute& compute, Trip& trip, Readouts& readouts) override;

 protected:
  const RmsNorm& final_norm() const { return final_norm_; }
  void embed(const Pass& pass, const Row& row, std::span<float> out) const;

  // These count from the first block that this model holds.
  bool is_last(size_t block) const { return first_layer_ + block + 1 == layer_count_; }
  // Call before each block. See `Row::probe`.
  void probe(const kernels::Kernels& kernels, size_t block, const Trip& trip) const {
    probe_after(kernels, first_layer_ + block, trip);
  }

  // The two steps of `finish`. The first keeps the rows that are read out or go round again.
  void leave_blocks(const kernels::Kernels& kernels, Trip& trip) const;
  // For `likeliest`, see `Head`.
  void read_out(Compute& compute, size_t likeliest, Rows x, Rows logits) {
    head_->read_out(compute, {x, &final_norm_}, likeliest, logits);
  }

 private:
  void probe_after(const kernels::Kernels& kernels, size_t layers, const Trip& trip) const;

  size_t first_layer_;
  size_t layer_count_;  // of the whole model
  RmsNorm final_norm_;
  std::optional<Embedding> embedding_;
  std::optional<Head> head_;
};

}  // namespace lathe
