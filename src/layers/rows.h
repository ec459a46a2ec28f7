#pragma once

#include <cstddef>
#include <span>

#include "base/memory.h"

namespace lathe {

// A view of `count` rows of `width` floats, one after another.
struct Rows {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;

  float* operator[](size_t row) const { return data + row * width; }
  std::span<float> span(size_t row) const { return {(*this)[row], width}; }
};

inline Rows reserve_rows(Scratch<float>& scratch, size_t count, size_t width) {
  return {scratch.reserve(count * width), count, width};
}

}  // namespace lathe
