#pragma once

#include "vision/encoder.h"

namespace lathe::vision {

// The usual projector: two matrices with the exact GELU between them, over a group's joined
// patches.
struct MergerWeights {
  Affine norm;  // of each patch; may be absent
  Affine first, second;
  float epsilon = 0;
};

Projector load_merger(const MergerWeights& weights, Device& owner);

// Adds to each row of `sums` the mean of its group's patches, times `factor`.
void add_means(Device& device, Rows groups, float factor, Rows sums);

}  // namespace lathe::vision
