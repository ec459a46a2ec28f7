#pragma once

#include <cstddef>
#include <functional>

namespace lathe {

// Picks rows or columns of a tensor: `order[i]` is where the i-th of them is stored. By default it
// is all of them, as they lie. Making one costs nothing, so its sizes need not be checked yet.
class Order {
 public:
  Order() = default;
  Order(size_t count, std::function<size_t(size_t)> place_of)
      : count_(count), place_of_(std::move(place_of)) {}

  static Order slice(size_t first, size_t count);
  // `times` slices of one length, which start `stride` apart.
  static Order slices(size_t first, size_t length, size_t stride, size_t times);
  static Order reversed(size_t count) {
    return {count, [count](size_t index) { return count - 1 - index; }};
  }
  // Layers rotate channel i of a head with channel i + size / 2, as transformers does. Some GGUFs
  // store those two side by side. A `head_size` of 0 changes nothing.
  static Order paired(size_t count, size_t head_size);

  bool is_plain() const { return !place_of_; }
  size_t count(size_t all) const { return is_plain() ? all : count_; }
  size_t operator[](size_t index) const { return is_plain() ? index : place_of_(index); }
  bool is_consecutive() const;

  // These picks, and then those of `next`. Neither may be plain.
  Order followed_by(const Order& next) const;
  // These picks among those that `outer` has made.
  Order within(const Order& outer) const;
  // For an order that leaves nothing out.
  Order inverse() const;

 private:
  size_t count_ = 0;
  std::function<size_t(size_t)> place_of_;
};

}  // namespace lathe
