#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace lathe {

// An orthogonal change of basis that a matrix's rows were put through before they were quantised.
// Putting its inputs through the same one gives the products of the original rows.
//
// It reorders runs of values, changes some signs, and applies a normalised Walsh-Hadamard
// transform to each block.
class Rotation {
 public:
  static constexpr size_t kSmallestBlock = 4;

  // `block` is a power of two that divides the number of `signs`, each of which is 1 or -1. The
  // values are cut into as many runs as `order` has places, and `order[i]` is the one to go i-th.
  Rotation(size_t block, std::vector<float> signs, std::vector<size_t> order = {0});

  // The two may not overlap.
  void apply(const float* values, float* out) const;
  // For whole rows.
  void undo(std::span<float> rows) const;

  // For a device that applies it itself: value i starts as the one at `source_of(i)`, times its
  // factor.
  size_t block() const { return block_; }
  const std::vector<float>& factors() const { return factors_; }
  size_t source_of(size_t index) const {
    const size_t length = factors_.size() / order_.size();
    return order_[index / length] * length + index % length;
  }

 private:
  size_t block_;
  std::vector<float> factors_;  // the signs, with the transform's normalisation
  std::vector<size_t> order_;
};

}  // namespace lathe
