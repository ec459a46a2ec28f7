#pragma once

#include <memory>
#include <vector>

#include "vision/tower_weights.h"

namespace lathe::vision {

// A loaded matrix of a block, with the limits of its inputs and outputs if it has any.
class ClippedLinear {
 public:
  // The arguments are those of `load_linear`.
  ClippedLinear(Device& device, const Affine& affine, bool int8, const Order& outputs = {});

  explicit operator bool() const { return matrix_ != nullptr; }
  bool has_limits() const { return !limits_.empty(); }
  const Linear& matrix() const { return *matrix_; }

  // With limits, it overwrites `spare`, which must have room for `input`.
  void multiply(Device& device, Rows input, Rows spare, Rows out) const;

 private:
  std::unique_ptr<Linear> matrix_;
  std::vector<float> limits_;
};

}  // namespace lathe::vision
