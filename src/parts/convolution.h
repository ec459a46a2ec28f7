#pragma once

#include "device/recurrence.h"
#include "parts/part.h"

namespace lathe {

constexpr size_t kMostTaps = 16;  // that a model may state

// A causal depthwise convolution within a part, which lists `shape.state()` among its states.
struct Convolution {
  ConvolutionShape shape;
  // Each has a row of taps for each of its channels. Their channels follow one another.
  std::vector<Weight> weights;
  bool adds_input = false;  // to the sum
  float factor = 1;         // of all that
};

class LoadedConvolution {
 public:
  LoadedConvolution(const Convolution& convolution, Device& device, const State& state);
  // As one of the `count` states that its part has in each round.
  LoadedConvolution(const Convolution& convolution, Device& device, std::span<const State> states,
                    size_t index, size_t count);

  // Call before the batch drops any row. `out` must not overlap `inputs`. `own_taps` are as
  // `Recurrence::convolve` takes them, and are overwritten.
  void apply(const Batch& batch, Rows inputs, Rows out, Rows own_taps = {}) const;

 private:
  ConvolutionShape shape_;
  float factor_;
  std::vector<State> states_;  // by round
  Constant weights_;
};

// output * (c * convolution(b * x)), where `input` gives b, c and x side by side.
struct ShortConvolution : Part {
  Convolution convolution;
  LinearWeights input, output;

  std::vector<StateShape> states() const override { return {convolution.shape.state()}; }
  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
