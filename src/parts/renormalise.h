#pragma once

#include "parts/part.h"

namespace lathe {

// Adds nothing, but normalises the residual stream itself, as BERT does after each sum.
struct Renormalise : Part {
  explicit Renormalise(NormWeights weights) : norm(std::move(weights)) {}

  NormWeights norm;

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
