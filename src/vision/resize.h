#pragma once

#include "vision/image.h"

namespace lathe::vision {

enum class Filter { kBilinear, kBicubic, kLanczos };

// Gives the same bytes as `Image.resize` of Pillow 13. No side may be 0.
Image resize(const Image& image, size_t width, size_t height, Filter filter);
// Adds black on the right and below. No side may shrink.
Image pad(const Image& image, size_t width, size_t height);

}  // namespace lathe::vision
