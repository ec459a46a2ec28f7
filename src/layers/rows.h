#pragma once

#include <algorithm>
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

// A copy of some rows, one after another.
inline Rows gather_rows(Rows source, std::span<const size_t> chosen, Scratch<float>& scratch) {
  const Rows out = reserve_rows(scratch, chosen.size(), source.width);
  for (size_t i = 0; i < chosen.size(); ++i) std::copy_n(source[chosen[i]], source.width, out[i]);
  return out;
}

}  // namespace lathe
