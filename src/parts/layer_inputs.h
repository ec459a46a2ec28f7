#pragma once

#include "parts/part.h"

// A token may bring a short input for each layer, beside its embedding.
namespace lathe {

// Opens the first block, adds nothing, and leaves the inputs of all layers in the batch:
// (sqrt(size) * table[token] + norm(projection * x / sqrt(width))) / sqrt(2).
struct LayerInputSource : Part {
  size_t size = 0;     // of one layer's input, which the norm takes apart from the others
  Weight table;        // stays in its file
  Token stand_in = 0;  // is looked up for a row that is no token, such as an image's
  LinearWeights projection;
  NormWeights norm;

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

// output * (gelu(gate * x) * the layer's input).
struct LayerInput : Part {
  size_t layer = 0;
  LinearWeights gate, output;

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
