#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/pass.h"

// What a sequence's images make of its positions. Nothing depends on later images, so a cached
// prefix suits every sequence that begins with it.
namespace lathe {

// How many positions a whole image has from this one on; 0 outside one.
inline uint32_t rest_of_whole_image(std::span<const ImageSpan> images, size_t position) {
  const auto next = std::partition_point(images.begin(), images.end(), [&](const ImageSpan& image) {
    return image.end() <= position;
  });
  const bool is_inside = next != images.end() && next->is_whole && next->first <= position;
  return is_inside ? next->end() - position : 0;
}

// M-RoPE's time, row and column. A grid takes one moment, and then time goes on by its longer side.
inline std::array<uint32_t, 3> grid_coordinates(std::span<const ImageSpan> images,
                                                uint32_t position) {
  uint32_t lag = 0;
  for (const ImageSpan& image : images) {
    if (position < image.first || image.columns == 0) continue;
    if (position < image.end()) {
      const uint32_t time = image.first - lag;
      const uint32_t index = position - image.first;
      return {time, time + index / image.columns, time + index % image.columns};
    }
    lag += image.count - std::max(image.count / image.columns, image.columns);
  }
  return {position - lag, position - lag, position - lag};
}

}  // namespace lathe
