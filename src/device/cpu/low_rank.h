#pragma once

#include <span>
#include <vector>

#include "device/cpu/compute.h"
#include "device/weight.h"

// An adapter's update to a weight, in the two forms that layers need.
namespace lathe {

struct CpuInput;

// The update's factors as floats, in the order of the outputs and inputs. `up` is scaled.
class LowRankRows {
 public:
  // Adds nothing if the weight has no update. Throws at a value that is not finite.
  explicit LowRankRows(const Weight& weight);

  size_t rank() const { return rank_; }
  std::span<const float> up() const { return up_; }
  std::span<const float> down() const { return down_; }

  // Turns one output's row of the base into that of the adapted matrix.
  void add_to(size_t output, std::span<float> row, float scale = 1) const;

 private:
  size_t rank_ = 0;
  std::vector<float> up_;
  std::vector<float> down_;
};

// Computes up * (down * input) beside a matrix, which may therefore be of any type.
class LowRankProduct {
 public:
  LowRankProduct(const kernels::Kernels& kernels, const LowRankRows& factors);

  // down * input, times the input's scale, in `storage`.
  kernels::PreparedInput reduce(Compute& compute, const CpuInput& input,
                                Scratch<std::byte>& storage) const;

  // Adds up * reduced to sums that are laid out as `MatrixKernel::multiply` leaves them.
  void add_to(const kernels::Kernels& kernels, const kernels::PreparedInput& reduced,
              size_t first_strip, size_t strips, size_t first_token, size_t tokens,
              float* sums) const;

 private:
  struct Packed {
    Packed(const kernels::Kernels& kernels, std::span<const float> values, size_t columns);

    const std::byte* strip(size_t index) const { return bytes.data() + index * strip_bytes; }

    size_t strips;
    size_t strip_bytes;
    LazyMemory bytes;
  };

  void reduce_group(const kernels::Kernels& kernels, const kernels::PreparedInput& input,
                    HostRows out) const;

  kernels::MatrixKernel kernel_;
  size_t rank_;
  Packed up_;
  Packed down_;
};

}  // namespace lathe
