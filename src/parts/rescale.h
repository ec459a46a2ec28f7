#pragma once

#include "parts/part.h"

namespace lathe {

// Adds nothing, but multiplies the whole residual stream by one stored value.
struct Rescale : Part {
  Weight factor;  // 1 if it is absent

  std::unique_ptr<LoadedPart> load(PartLoader& loader) const override;
};

}  // namespace lathe
