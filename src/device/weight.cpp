#include "device/weight.h"

#include <algorithm>

#include "device/cpu/low_rank.h"
#include "formats/adapter.h"

namespace lathe {
namespace {

// A few outputs take a little of every stored row, so floats are picked from the file's mapping.
void decode_transposed(const Weight& weight, size_t first_output, std::span<float> out) {
  const Tensor& tensor = *weight.tensor;
  const BlockInfo& info = block_info(tensor.type);
  const size_t width = weight.inputs();
  std::vector<size_t> columns(out.size() / width);
  if (columns.empty()) return;
  for (size_t row = 0; row < columns.size(); ++row) columns[row] = weight.rows[first_output + row];
  const bool decodes_part = info.weights == 1 && tensor.is_self_contained();
  const auto [least, most] = std::minmax_element(columns.begin(), columns.end());
  const size_t first = decodes_part ? *least : 0;
  std::vector<float> stored(decodes_part ? *most + 1 - first : tensor.columns());
  for (size_t input = 0; input < width; ++input) {
    const size_t stored_row = weight.columns[input];
    if (decodes_part) {
      const size_t offset = tensor.offset + (stored_row * tensor.columns() + first) * info.bytes;
      decode_blocks(tensor.type, tensor.file->bytes().subspan(offset, stored.size() * info.bytes),
                    stored);
    } else {
      tensor.decode_rows(stored_row, stored);
    }
    for (size_t row = 0; row < columns.size(); ++row) {
      out[row * width + input] = stored[columns[row] - first];
    }
  }
}

void decode_picked(const Weight& weight, size_t first_output, std::span<float> out) {
  const size_t width = weight.inputs();
  std::vector<float> stored(weight.tensor->columns());
  for (size_t row = 0; row < out.size() / width; ++row) {
    weight.tensor->decode_rows(weight.rows[first_output + row], stored);
    for (size_t i = 0; i < width; ++i) out[row * width + i] = stored[weight.columns[i]];
  }
}

}  // namespace

Weight Weight::pick(const Order& of_rows, const Order& of_columns) const {
  Weight picked = *this;
  picked.rows = of_rows.within(rows);
  picked.columns = of_columns.within(columns);
  picked.update_rows = of_rows.within(update_rows);
  picked.update_columns = of_columns.within(update_columns);
  return picked;
}

void Weight::decode(size_t first_output, std::span<float> out) const {
  if (transposed) {
    decode_transposed(*this, first_output, out);
  } else if (rows.is_plain() && columns.is_plain()) {
    tensor->decode_rows(first_output, out);
  } else {
    decode_picked(*this, first_output, out);
  }
  if (value_of) std::transform(out.begin(), out.end(), out.begin(), value_of);
}

NormWeights NormWeights::times(float factor) const {
  NormWeights scaled{{}, epsilon, bias, gains()};
  for (float& value : scaled.fixed_gain) value *= factor;
  return scaled;
}

std::vector<Weight> WeightStack::weights() const {
  std::vector<Weight> all;
  all.reserve(matrices.size());
  for (size_t i = 0; i < matrices.size(); ++i) all.push_back(weight(i));
  return all;
}

std::vector<float> Weight::values() const {
  if (tensor == nullptr) return {};
  std::vector<float> all(outputs() * inputs());
  decode(0, all);
  if (update != nullptr) update->is_merged = true;
  const LowRankRows change(*this);
  for (size_t row = 0; row < outputs(); ++row) {
    change.add_to(row, std::span(all).subspan(row * inputs(), inputs()));
  }
  return all;
}

}  // namespace lathe
