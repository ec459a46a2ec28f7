#include "parts/convolution.h"

namespace lathe {
namespace {

std::vector<float> weights_by_tap(const Convolution& convolution) {
  const ConvolutionShape& shape = convolution.shape;
  std::vector<float> by_tap(shape.taps * shape.channels);
  size_t index = 0;
  for (const Weight& weight : convolution.weights) {
    for (const float value : weight.values()) {
      const size_t tap = index % shape.taps;
      const bool has_input = convolution.adds_input && tap + 1 == shape.taps;
      by_tap.at(tap * shape.channels + index / shape.taps) =
          (has_input ? value + 1 : value) * convolution.factor;
      ++index;
    }
  }
  return by_tap;
}

class LoadedShortConvolution final : public LoadedPart {
 public:
  LoadedShortConvolution(const ShortConvolution& part, const PartLoader& loader)
      : channels_(part.convolution.shape.channels),
        convolution_(part.convolution, loader.device, loader.states.at(&part).at(0)),
        input_(loader.linear(part.input)),
        output_(loader.linear(part.output)) {}

  void add_to(Branch& branch) override {
    Rows all = branch.batch.scratch(3 * channels_);
    const auto third = [&](size_t index) { return all.columns(index * channels_, channels_); };
    branch.device.project(branch.input(), {{*input_, all}});
    branch.device.multiply(third(0), third(2));
    convolution_.apply(branch.batch, third(2), third(0));
    branch.finish_storing({&all});
    branch.device.multiply(third(1), third(0));
    branch.add_product({third(0)}, *output_);
  }

 private:
  size_t channels_;
  LoadedConvolution convolution_;
  std::unique_ptr<Linear> input_, output_;
};

}  // namespace

LoadedConvolution::LoadedConvolution(const Convolution& convolution, Device& device,
                                     const State& state)
    : LoadedConvolution(convolution, device, {&state, 1}, 0, 1) {}

LoadedConvolution::LoadedConvolution(const Convolution& convolution, Device& device,
                                     std::span<const State> states, size_t index, size_t count)
    : shape_(convolution.shape),
      factor_(convolution.factor),
      weights_(device, weights_by_tap(convolution), shape_.channels) {
  for (; index < states.size(); index += count) states_.push_back(states[index]);
}

void LoadedConvolution::apply(const Batch& batch, Rows inputs, Rows out, Rows own_taps) const {
  if (own_taps.width != 0) batch.device.scale(own_taps, std::vector(own_taps.count, factor_));
  batch.device.recurrence().convolve(shape_, weights_.rows, states_.at(batch.round), batch.places(),
                                     inputs, out, own_taps);
}

std::unique_ptr<LoadedPart> ShortConvolution::load(PartLoader& loader) const {
  return std::make_unique<LoadedShortConvolution>(*this, loader);
}

}  // namespace lathe
