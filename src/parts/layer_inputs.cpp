#include "parts/layer_inputs.h"

#include <cmath>
#include <numbers>

namespace lathe {
namespace {

constexpr size_t kLayerInputsSlot = 0;

class LoadedLayerInputSource final : public LoadedPart {
 public:
  LoadedLayerInputSource(const LayerInputSource& part, const PartLoader& loader)
      : size_(part.size),
        all_sizes_(part.table.inputs()),
        stand_in_(part.stand_in),
        table_(loader.device.load_embedding(part.table)),
        projection_(loader.linear(part.projection)) {
    // Dividing a norm's input by the root of the width is the same as multiplying its epsilon.
    NormWeights norm = part.norm.times(1 / std::numbers::sqrt2_v<float>);
    norm.epsilon *= static_cast<float>(part.projection.matrix.inputs());
    norm_ = loader.norm(norm);
  }

  void add_to(Branch& branch) override {
    Batch& batch = branch.batch;
    std::vector<Row> tokens(batch.rows().begin(), batch.rows().end());
    for (Row& row : tokens) {
      if (row.activation != Row::kNoActivation) row = {.token = stand_in_};
    }
    const Rows inputs = batch.fill_side(kLayerInputsSlot, all_sizes_);
    branch.device.embed(*table_, tokens, {}, std::sqrt(static_cast<float>(size_) / 2), inputs);
    const Rows projected = batch.scratch(all_sizes_);
    branch.device.project(branch.input(), {{*projection_, projected}});
    branch.device.rotate(projected, {size_, norm_.get()}, {});
    branch.device.add(projected, inputs);
  }

 private:
  size_t size_, all_sizes_;
  Token stand_in_;
  std::unique_ptr<Embedding> table_;
  std::unique_ptr<Linear> projection_;
  std::unique_ptr<Norm> norm_;
};

class LoadedLayerInput final : public LoadedPart {
 public:
  LoadedLayerInput(const LayerInput& part, const PartLoader& loader)
      : layer_(part.layer),
        size_(part.gate.matrix.outputs()),
        gate_(loader.linear(part.gate)),
        output_(loader.linear(part.output)) {}

  void add_to(Branch& branch) override {
    const Rows gated = branch.batch.scratch(size_);
    branch.device.project(branch.input(), {{*gate_, gated}});
    branch.device.gelu(Gelu::kTanh, gated);
    branch.device.multiply(branch.batch.side(kLayerInputsSlot).columns(layer_ * size_, size_),
                           gated);
    branch.add_product({gated}, *output_);
  }

 private:
  size_t layer_, size_;
  std::unique_ptr<Linear> gate_, output_;
};

}  // namespace

std::unique_ptr<LoadedPart> LayerInputSource::load(PartLoader& loader) const {
  return std::make_unique<LoadedLayerInputSource>(*this, loader);
}

std::unique_ptr<LoadedPart> LayerInput::load(PartLoader& loader) const {
  return std::make_unique<LoadedLayerInput>(*this, loader);
}

}  // namespace lathe
