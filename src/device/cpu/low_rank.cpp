#include "device/cpu/low_rank.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "device/cpu/linear.h"
#include "formats/adapter.h"

namespace lathe {
namespace {

// A multiple of the tokens that each float kernel takes at once, whose sums fit on the stack.
constexpr size_t kUpdateTokens = 12;

struct alignas(64) UpdateSums {
  std::array<float, kUpdateTokens * kernels::kTileRows> values;

  float* operator[](size_t token) { return &values[token * kernels::kTileRows]; }
};

std::vector<float> factor_values(const LowRankUpdate::Factor& factor, float scale,
                                 const Order& row_order, const Order& column_order) {
  const Tensor& tensor = *factor.tensor;
  std::vector<float> stored(factor.rows() * factor.columns());
  tensor.decode_rows(0, stored);
  const size_t row_step = factor.transposed ? 1 : factor.columns();
  const size_t column_step = factor.transposed ? factor.rows() : 1;
  const size_t rows = row_order.count(factor.rows());
  const size_t columns = column_order.count(factor.columns());
  std::vector<float> values(rows * columns);
  for (size_t row = 0; row < rows; ++row) {
    const float* from = &stored[row_order[row] * row_step];
    for (size_t column = 0; column < columns; ++column) {
      values[row * columns + column] = scale * from[column_order[column] * column_step];
    }
  }
  if (!std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) {
    fail("{}: tensor {} holds NaN or infinity; the adapter is damaged, so use an earlier one",
         tensor.file->path().string(), tensor.name);
  }
  return values;
}

}  // namespace

LowRankRows::LowRankRows(const Weight& weight) {
  if (weight.update == nullptr) return;
  rank_ = weight.update->rank();
  up_ = factor_values(weight.update->up, weight.update->scale, weight.update_rows, {});
  down_ = factor_values(weight.update->down, 1, {}, weight.update_columns);
}

void LowRankRows::add_to(size_t output, std::span<float> row, float scale) const {
  if (scale == 0) return;
  for (size_t k = 0; k < rank_; ++k) {
    const float share = scale * up_[output * rank_ + k];
    const float* direction = &down_[k * row.size()];
    for (size_t i = 0; i < row.size(); ++i) row[i] += share * direction[i];
  }
}

LowRankProduct::Packed::Packed(const kernels::Kernels& kernels, std::span<const float> values,
                               size_t columns)
    : strips(divide_up(values.size() / columns, kernels.strip_rows)),
      strip_bytes(kernels.strip_rows * columns * sizeof(float)),
      bytes(strips * strip_bytes, LazyMemory::Size::kSmall) {
  std::vector<float> padded(bytes.size() / sizeof(float));
  std::copy(values.begin(), values.end(), padded.begin());
  const std::byte* rows = std::as_bytes(std::span(padded)).data();
  for (size_t at = 0; at < strips * strip_bytes; at += strip_bytes) {
    kernels.matrix(BlockType::F32).pack(rows + at, columns * sizeof(float), bytes.data() + at);
  }
}

LowRankProduct::LowRankProduct(const kernels::Kernels& kernels, const LowRankRows& factors)
    : kernel_(kernels.matrix(BlockType::F32)),
      rank_(factors.rank()),
      up_(kernels, factors.up(), rank_),
      down_(kernels, factors.down(), factors.down().size() / rank_) {}

kernels::PreparedInput LowRankProduct::reduce(Compute& compute, const CpuInput& input,
                                              Scratch<std::byte>& storage) const {
  const kernels::InputKernel& form = *kernel_.input;
  const HostRows rows = input.rows;
  const kernels::PreparedInput reduced{storage.reserve(form.bytes_per_token(rank_) * rows.count),
                                       rank_, rows.count};
  const size_t group_floats = kUpdateTokens * form.bytes_per_token(rows.width) / sizeof(float);
  compute.pool.for_each(divide_up(rows.count, kUpdateTokens), [&](size_t group, size_t thread) {
    const size_t first = group * kUpdateTokens;
    const size_t count = std::min(kUpdateTokens, rows.count - first);
    float* scratch =
        compute.thread_scratch[thread].reserve(group_floats + rows.width + kUpdateTokens * rank_);
    const kernels::PreparedInput prepared{reinterpret_cast<std::byte*>(scratch), rows.width, count};
    float* normalised = scratch + group_floats;
    for (size_t token = 0; token < count; ++token) {
      const float* values = rows[first + token];
      if (input.norm != nullptr) input.norm->apply(compute.kernels, values, normalised);
      form.prepare(input.norm != nullptr ? normalised : values, token, prepared);
    }
    const HostRows out{normalised + rows.width, count, rank_};
    reduce_group(compute.kernels, prepared, out);
    compute.kernels.scale(out.data, input.adapter_scale, count * rank_, out.data);
    for (size_t token = 0; token < count; ++token) form.prepare(out[token], first + token, reduced);
  });
  return reduced;
}

void LowRankProduct::reduce_group(const kernels::Kernels& kernels,
                                  const kernels::PreparedInput& input, HostRows out) const {
  UpdateSums sums;
  for (size_t first = 0; first < rank_; first += kernels::kTileRows) {
    const size_t count = std::min(kernels::kTileRows, rank_ - first);
    kernel_.multiply(
        {down_.strip(first / kernels.strip_rows), divide_up(count, kernels.strip_rows)}, input, 0,
        out.count, sums[0]);
    for (size_t token = 0; token < out.count; ++token) {
      std::copy_n(sums[token], count, out[token] + first);
    }
  }
}

void LowRankProduct::add_to(const kernels::Kernels& kernels, const kernels::PreparedInput& reduced,
                            size_t first_strip, size_t strips, size_t first_token, size_t tokens,
                            float* sums) const {
  UpdateSums update;
  for (size_t first = 0; first < tokens; first += kUpdateTokens) {
    const size_t count = std::min(kUpdateTokens, tokens - first);
    kernel_.multiply({up_.strip(first_strip), strips}, reduced, first_token + first, count,
                     update[0]);
    for (size_t token = 0; token < count; ++token) {
      float* total = sums + (first + token) * kernels::kTileRows;
      kernels.add(total, update[token], strips * kernels.strip_rows, total);
    }
  }
}

}  // namespace lathe
