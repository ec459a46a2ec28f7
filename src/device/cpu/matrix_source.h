#pragma once

#include <cstddef>
#include <span>

#include "device/cpu/compute.h"
#include "device/weight.h"

namespace lathe {

// Chooses a matrix's kernel, and reads its rows in the form that the kernel packs.
class MatrixSource {
 public:
  MatrixSource(Compute& compute, const Weight& matrix);

  kernels::MatrixKernel kernel() const { return kernel_; }
  // What the kernel's results must still be multiplied by.
  float scale() const { return scale_; }
  // What its inputs must go through first; null for nothing.
  std::shared_ptr<const Rotation> rotation() const {
    return copies_rows_ ? matrix_.tensor->rotation : nullptr;
  }
  size_t bytes_per_row() const { return bytes_per_row_; }

  // Fills `rows` in the layer's order. Rows past the matrix's end are zero bytes, which give finite
  // weights in every type.
  void read(size_t first, std::span<std::byte> rows) const;

 private:
  void recode(size_t first, std::span<std::byte> rows) const;

  const Weight& matrix_;
  kernels::MatrixKernel kernel_;
  float scale_;
  size_t bytes_per_row_;
  bool copies_rows_;
  bool is_consecutive_;
};

// The type in which a weight is multiplied.
BlockType loaded_type(const Weight& weight);
// Recoding pads a row with zeros to whole blocks, and its inputs must be padded likewise.
size_t loaded_columns(const Weight& weight);
// The memory that a weight takes once it is loaded.
size_t loaded_bytes(const Weight& weight);
// Whether the kernels can multiply it from its file, which must hold whole strips in their order.
bool can_stay_mapped(const Weight& weight);

}  // namespace lathe
