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

}  // namespace lathe::vision
