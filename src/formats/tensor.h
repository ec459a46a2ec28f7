#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "formats/block_type.h"

namespace lathe {

class Rotation;

// Where a tensor lies in its file. Readers have checked that all of it is there.
struct Tensor {
  std::string name;
  BlockType type = BlockType::F32;
  std::vector<size_t> shape;  // outermost first in both containers: a matrix is {rows, columns}
  std::shared_ptr<const MappedFile> file;
  size_t offset = 0;
  size_t bytes = 0;
  float scale = 1;  // multiplies the stored values of a ternary or NVFP4 matrix, or its bias
  std::vector<float> matrix_scales = {};  // in place of that, if a stack has one for each matrix
  std::shared_ptr<const Rotation> rotation = {};  // that the stored rows went through
  // Where the scales are, if a folder keeps them apart; see packed_folders.h. `offset` then leads
  // to the rest. `read_rows` puts them together, and `bytes` counts what it gives.
  std::shared_ptr<const MappedFile> scale_file = {};
  size_t scale_offset = 0;

  size_t columns() const { return shape.empty() ? 1 : shape.back(); }
  size_t rows() const;  // the product of the other dimensions
  // Whether its blocks alone give its values.
  bool is_self_contained() const { return scale == 1 && matrix_scales.empty() && !rotation; }
  float scale_of_row(size_t row) const;

  // Some rows of one of its matrices.
  Tensor slice(size_t first_row, size_t count) const;

  // Copies whole rows as they are stored, as many as fill `destination`.
  void read_rows(size_t first_row, std::span<std::byte> destination) const;
  // Decodes whole rows, as many as fill `destination`: scaled, and with any rotation undone.
  void decode_rows(size_t first_row, std::span<float> destination) const;
};

// Picks tensors by name. An empty one takes all.
using TensorFilter = std::function<bool(std::string_view name)>;

// The size of a tensor's data. Throws if its rows are not whole blocks or if the size overflows;
// the error begins with `subject`.
size_t tensor_bytes(BlockType type, std::span<const size_t> shape, std::string_view subject);

// Throws unless the tensors, whose file is `file`, lie inside it and share no bytes.
void check_placement(std::span<const Tensor> tensors, const MappedFile& file);

}  // namespace lathe
