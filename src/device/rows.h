#pragma once

#include <cstddef>
#include <cstdint>

namespace lathe {

// A place in a device's memory, counted in bytes. Only that device can follow it.
enum class Address : uintptr_t {};

// A handle on `count` rows of `width` floats in a device's memory. It owns nothing.
struct Rows {
  Address address{};
  size_t count = 0;
  size_t width = 0;
  size_t stride = width;  // from one row to the next

  Rows slice(size_t first, size_t rows) const {
    return {after(first * stride), rows, width, stride};
  }
  Rows columns(size_t first, size_t columns) const {
    return {after(first), count, columns, stride};
  }
  // Its first row that many times, to be read only.
  Rows repeated(size_t times) const { return {address, times, width, 0}; }
  // The same floats in rows of another width, such as a head's. There must be no gaps between rows.
  Rows reshaped(size_t new_width) const { return {address, count * width / new_width, new_width}; }

 private:
  Address after(size_t floats) const {
    return Address{static_cast<uintptr_t>(address) + floats * sizeof(float)};
  }
};

}  // namespace lathe
