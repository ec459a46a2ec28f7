#include "formats/tensor.h"

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/packed_folders.h"
#include "formats/rotation.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

void decode_block_rows(const Tensor& tensor, size_t first_row, std::span<float> rows) {
  constexpr size_t kPieceBytes = 256 << 10;
  const size_t columns = tensor.columns();
  const size_t stride = row_bytes(tensor.type, columns);
  const size_t count = rows.size() / columns;
  const size_t step = divide_up(kPieceBytes, stride);
  std::vector<std::byte> stored;
  for (size_t row = 0; row < count; row += step) {
    const size_t taken = std::min(step, count - row);
    stored.resize(taken * stride);
    tensor.read_rows(first_row + row, stored);
    decode_blocks(tensor.type, stored, rows.subspan(row * columns, taken * columns));
  }
  for (size_t row = 0; row < count; ++row) {
    const float scale = tensor.scale_of_row(first_row + row);
    if (scale == 1) continue;
    for (float& weight : rows.subspan(row * columns, columns)) weight *= scale;
  }
}

}  // namespace

size_t Tensor::rows() const {
  size_t product = 1;
  for (size_t i = 0; i + 1 < shape.size(); ++i) product *= shape[i];
  return product;
}

float Tensor::scale_of_row(size_t row) const {
  return matrix_scales.empty() ? scale : matrix_scales.at(row / (rows() / matrix_scales.size()));
}

Tensor Tensor::slice(size_t first_row, size_t count) const {
  if (has_matrix_scale(type)) {
    fail("{}: tensor '{}' has the type {}, which lathe reads only in plain matrices",
         file->path().string(), name, block_info(type).name);
  }
  const size_t stride = row_bytes(type, columns());
  const PackedRow stored = scale_file ? packed_row(*this) : PackedRow{stride, 0};
  return {.name = name,
          .type = type,
          .shape = {count, columns()},
          .file = file,
          .offset = offset + first_row * stored.level_bytes,
          .bytes = count * stride,
          .scale = scale_of_row(first_row),
          .rotation = rotation,
          .scale_file = scale_file,
          .scale_offset = scale_offset + first_row * stored.scales};
}

void Tensor::read_rows(size_t first_row, std::span<std::byte> destination) const {
  if (destination.empty()) return;
  const size_t stride = row_bytes(type, columns());
  if (has_matrix_scale(type) || stride == 0 || destination.size() % stride != 0 ||
      first_row > rows() || destination.size() / stride > rows() - first_row) {
    fail("{}: cannot read {} bytes from row {} of tensor '{}', which has {} rows of {} bytes",
         file->path().string(), destination.size(), first_row, name, rows(), stride);
  }
  if (scale_file) return read_joined_rows(*this, first_row, destination);
  file->read(offset + first_row * stride, destination);
}

void Tensor::decode_rows(size_t first_row, std::span<float> destination) const {
  if (destination.empty()) return;
  if (columns() == 0 || destination.size() % columns() != 0) {
    fail("{}: {} weights are not whole rows of tensor '{}', which has {} columns",
         file->path().string(), destination.size(), name, columns());
  }
  (has_matrix_scale(type) ? decode_trit_rows : decode_block_rows)(*this, first_row, destination);
  if (rotation) rotation->undo(destination);
}

size_t tensor_bytes(BlockType type, std::span<const size_t> shape, std::string_view subject) {
  const BlockInfo& info = block_info(type);
  const size_t columns = shape.empty() ? 1 : shape.back();
  if (columns % info.weights != 0) {
    fail("{} has rows of {} weights, but {} needs a multiple of {}", subject, columns, info.name,
         info.weights);
  }
  // Small enough for any type's bytes to fit, and checked without the zeros so that no product of
  // some of the dimensions overflows either.
  constexpr size_t kMaxWeights = size_t{1} << 56;
  size_t weights = 1;
  for (const size_t extent : shape) {
    weights = checked_multiply(weights, std::max<size_t>(extent, 1)).value_or(SIZE_MAX);
    if (weights > kMaxWeights) fail("{} has an impossibly large shape", subject);
  }
  const bool empty = std::find(shape.begin(), shape.end(), 0) != shape.end();
  if (empty) return 0;
  if (type != kI2sType) return weights / info.weights * info.bytes;
  if (weights % kI2sBlock != 0) {
    fail("{} has {} weights, but I2_S needs a multiple of {}", subject, weights, kI2sBlock);
  }
  return weights / 4 + kI2sTrailerBytes;
}

void check_placement(std::span<const Tensor> tensors, const MappedFile& file) {
  std::vector<const Tensor*> ordered;
  size_t needed = 0;
  for (const Tensor& tensor : tensors) {
    const std::optional<size_t> end = checked_add(tensor.offset, tensor.bytes);
    if (!end) {
      fail("{} is damaged: tensor '{}' has an impossible offset", file.path().string(),
           tensor.name);
    }
    needed = std::max(needed, *end);
    if (tensor.bytes > 0) ordered.push_back(&tensor);
  }
  if (needed > file.size()) {
    fail("{} is truncated: it has {} bytes and {} more are missing; download it again",
         file.path().string(), file.size(), needed - file.size());
  }
  std::sort(ordered.begin(), ordered.end(),
            [](const Tensor* a, const Tensor* b) { return a->offset < b->offset; });
  for (size_t i = 1; i < ordered.size(); ++i) {
    if (ordered[i - 1]->offset + ordered[i - 1]->bytes > ordered[i]->offset) {
      fail("{} is damaged: tensors '{}' and '{}' overlap", file.path().string(),
           ordered[i - 1]->name, ordered[i]->name);
    }
  }
}

}  // namespace lathe
