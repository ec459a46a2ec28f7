#include "device/cpu/matrix_source.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/encode.h"
#include "formats/ternary.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

static_assert(kTritGroup == kernels::kTernaryBlock);

size_t loaded_row_bytes(const Weight& weight) {
  const BlockType type = loaded_type(weight);
  return (is_ternary(type) ? trit_row_bytes : row_bytes)(type, loaded_columns(weight));
}

kernels::MatrixKernel kernel_for(const kernels::Kernels& table, const Weight& matrix) {
  using kernels::TernaryInputs;
  using kernels::TernaryScales;
  const BlockType type = loaded_type(matrix);
  if (!is_ternary(type)) return table.matrix(type);
  return table.ternary(
      has_matrix_scale(type) ? TernaryScales::kPerMatrix : TernaryScales::kPerBlock,
      matrix.per_token_inputs ? TernaryInputs::kPerToken : TernaryInputs::kPerBlock);
}

float scale_for(ThreadPool& pool, const Weight& matrix) {
  if (matrix.is_master) return master_scale(pool, *matrix.tensor);
  return matrix.recoded_as || !matrix.has_stored_rows() ? 1 : matrix.tensor->scale;
}

}  // namespace

MatrixSource::MatrixSource(Compute& compute, const Weight& matrix)
    : matrix_(matrix),
      kernel_(kernel_for(compute.kernels, matrix)),
      scale_(scale_for(compute.pool, matrix)),
      bytes_per_row_(loaded_row_bytes(matrix)),
      copies_rows_(matrix.has_stored_rows() && !matrix.is_master && !matrix.recoded_as),
      is_consecutive_(matrix.rows.is_consecutive()) {}

void MatrixSource::read(size_t first, std::span<std::byte> rows) const {
  const size_t count = std::min(rows.size() / bytes_per_row_, matrix_.outputs() - first);
  std::fill(rows.begin() + count * bytes_per_row_, rows.end(), std::byte{0});
  if (!copies_rows_) return recode(first, rows.first(count * bytes_per_row_));
  const Tensor& tensor = *matrix_.tensor;
  const size_t run = is_consecutive_ ? count : 1;
  for (size_t row = 0; row < count; row += run) {
    const std::span<std::byte> out = rows.subspan(row * bytes_per_row_, run * bytes_per_row_);
    if (is_ternary(tensor.type)) {
      read_trit_rows(tensor, matrix_.rows[first + row], out);
    } else {
      tensor.read_rows(matrix_.rows[first + row], out);
    }
  }
}

void MatrixSource::recode(size_t first, std::span<std::byte> rows) const {
  const Tensor& tensor = *matrix_.tensor;
  const size_t count = rows.size() / bytes_per_row_;
  const size_t columns = loaded_columns(matrix_);
  std::vector<float> weights(count * columns);
  const size_t run = columns == matrix_.inputs() ? count : 1;
  for (size_t row = 0; row < count; row += run) {
    matrix_.decode(first + row, std::span(weights).subspan(row * columns, run * matrix_.inputs()));
  }
  if (matrix_.is_master) {
    std::vector<int8_t> trits(weights.size());
    round_to_trits(weights, scale_, trits);
    return pack_trits(trits, rows);
  }
  const BlockType type = loaded_type(matrix_);
  if (const size_t at = find_unencodable(type, weights); at != weights.size()) {
    fail(
        "{}: tensor {} holds {}, which {} cannot store; load it as it is stored, without "
        "--head-type or --mmproj-int8",
        tensor.file->path().string(), tensor.name, weights[at], block_info(type).name);
  }
  encode_blocks(type, weights, {}, rows);
}

BlockType loaded_type(const Weight& weight) {
  if (weight.is_master) return kI2sType;
  const bool is_exact_when_moved = block_info(weight.tensor->type).weights == 1 && !weight.value_of;
  if (!weight.has_stored_rows() && !is_exact_when_moved) return BlockType::F32;
  return weight.recoded_as.value_or(weight.tensor->type);
}

size_t loaded_columns(const Weight& weight) {
  const size_t block = weight.recoded_as ? block_info(*weight.recoded_as).weights : 1;
  return round_up(weight.inputs(), block);
}

size_t loaded_bytes(const Weight& weight) { return weight.outputs() * loaded_row_bytes(weight); }

bool can_stay_mapped(const Weight& weight) {
  const Tensor& tensor = *weight.tensor;
  const bool as_stored = weight.has_stored_rows() && !weight.is_master && !weight.recoded_as &&
                         !is_ternary(tensor.type) && !tensor.scale_file &&
                         weight.rows.is_consecutive();
  return as_stored && tensor.shape.size() >= 2 &&
         weight.rows.count(tensor.shape[tensor.shape.size() - 2]) % kernels::kMaxStripRows == 0;
}

}  // namespace lathe
