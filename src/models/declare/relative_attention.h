#pragma once

#include "models/declare/declaration.h"
#include "parts/convolved.h"

namespace lathe {

struct RelativeSettings {
  std::vector<RelativeAttention> layers;  // with no weights yet
  size_t relation_size;                   // of a head
  size_t global_distances;                // a layer with a window has a bias for all of it
  size_t taps;
};

RelativeSettings read_relative_attention(Declaration& model);

// Without its input.
RelativeAttention declare(const Layer& layer, const RelativeSettings& settings);

// One whose input is added to its sum, and whose result is scaled back to the input's size.
Convolution declare_residual_convolution(const Layer& layer, const Name& module, size_t channels,
                                         size_t taps);

}  // namespace lathe
