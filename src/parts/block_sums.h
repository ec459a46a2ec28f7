#pragma once

#include "parts/part.h"

// Attention residuals. Layers form spans of a few, and the residual stream holds only the sum of
// the span under way. A part reads a mix of that sum and those of all earlier spans, each
// normalised, by a learned query. The embedding counts as the first span.
namespace lathe {

// In a later round, it lets the round before change an input: by low-rank gates, the input loses
// some of itself and gains some of a message, which is a mix of that round's sums.
struct MessageGate {
  Tensor query;
  LinearWeights down;  // from the input and the message, each normalised
  LinearWeights forget, gain;
  float epsilon = 0;
};

// How a part gets its inputs. Each list has one entry for each input, or else one for all.
struct SumsInput {
  size_t width = 0;
  size_t spans = 0;  // of the whole model
  size_t own = 0;    // the span whose sum is in the residual stream
  bool ends_span = false;
  // The repeated spans, from the first. A part whose `own` is just before them begins a round.
  size_t first_repeated = 0;
  size_t repeated = 0;

  Weight queries;                  // with none, the input is the residual stream itself
  std::vector<MessageGate> gates;  // none outside the repeated spans
  std::vector<NormWeights> norms;
};

class LoadedSumsInput {
 public:
  LoadedSumsInput(const SumsInput& input, const PartLoader& loader);

  // They lie in working memory. Where a span ends, the residual stream starts again from zero.
  std::vector<Input> read(Batch& batch, size_t count) const;

 private:
  struct LoadedGate {
    Constant query;
    size_t rank;
    std::unique_ptr<Linear> down, forget, gain;
    std::unique_ptr<Norm> norm;
  };

  Rows keep_sum(Batch& batch) const;
  static Rows gated(Batch& batch, const LoadedGate& gate, Rows input);

  size_t spans_, own_, first_repeated_, repeated_;
  bool ends_span_;
  std::unique_ptr<Norm> sum_norm_;
  Constant queries_;
  std::vector<LoadedGate> gates_;
  std::vector<std::unique_ptr<Norm>> norms_;
};

// Puts the last mix in the residual stream, for the head. It cannot be in a repeated block.
struct LastMix : Part {
  SumsInput input;

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
