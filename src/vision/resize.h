#pragma once

#include "vision/image.h"

namespace lathe::vision {

enum class Filter { kBicubic, kLanczos };

// Gives the same bytes as Pillow's `Image.resize`.
Image resize(const Image& image, size_t width, size_t height, Filter filter);

}  // namespace lathe::vision
