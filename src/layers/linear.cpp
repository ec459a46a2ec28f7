#include "layers/linear.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "layers/matrix_source.h"

namespace lathe {
namespace {

using kernels::kTileRows;

// Enough tokens to make unpacking the weights a small part of the work, and few enough for a
// tile's sums to stay in the second-level cache.
constexpr size_t kTileTokens = 264;
constexpr size_t kTileFloats = kTileRows * kTileTokens;

using PreparedInputs = std::array<Linear::Input, Compute::kMaxSharedProducts>;

void show_to_observer(const Compute& compute, const LinearInput& input,
                      std::span<const Linear* const> linears) {
  Rows rows = input.rows;
  std::vector<float> normalised;
  if (input.norm != nullptr) {
    normalised.resize(rows.count * rows.width);
    rows.data = normalised.data();
    for (size_t row = 0; row < rows.count; ++row) {
      input.norm->apply(compute.kernels, input.rows[row], rows[row]);
    }
  }
  for (const Linear* linear : linears) compute.observe_inputs(linear->tensor_name(), rows);
}

const float* normalise(const kernels::Kernels& kernels, const RmsNorm* norm, const float* values,
                       float* scratch) {
  if (norm == nullptr) return values;
  norm->apply(kernels, values, scratch);
  return scratch;
}

// The input in the form that each matrix takes. Matrices that agree on the form share one copy.
PreparedInputs prepare(Compute& compute, const LinearInput& input,
                       std::span<const Linear* const> linears) {
  if (compute.observe_inputs) show_to_observer(compute, input, linears);
  const Rows rows = input.rows;
  PreparedInputs prepared{};
  std::array<const kernels::InputKernel*, Compute::kMaxSharedProducts> distinct{};
  for (size_t i = 0; i < linears.size(); ++i) {
    const kernels::InputKernel* kernel = linears[i]->input_kernel();
    const size_t twin = std::find(distinct.begin(), distinct.end(), kernel) - distinct.begin();
    if (twin < i && !linears[i]->input_norm() && !linears[twin]->input_norm()) {
      prepared.at(i) = prepared[twin];
      continue;
    }
    distinct.at(i) = kernel;
    const size_t bytes = kernel->bytes_per_token(rows.width) * rows.count;
    prepared[i].whole = {compute.prepared_inputs[i].reserve(bytes), rows.width, rows.count};
  }
  compute.pool.for_each(rows.count, [&](size_t token, size_t thread) {
    float* scratch = compute.thread_scratch[thread].reserve(2 * rows.width);
    const float* values = normalise(compute.kernels, input.norm, rows[token], scratch);
    for (size_t i = 0; i < linears.size(); ++i) {
      if (distinct[i] == nullptr) continue;
      const RmsNorm* own = linears[i]->input_norm().if_present();
      distinct[i]->prepare(normalise(compute.kernels, own, values, scratch + rows.width), token,
                           prepared[i].whole);
    }
  });
  for (size_t i = 0; i < linears.size(); ++i) {
    const std::optional<LowRankProduct>& update = linears[i]->update();
    if (update) prepared[i].reduced = update->reduce(compute, input, compute.reduced_inputs[i]);
  }
  return prepared;
}

template <class Body>
void for_tiles(const Compute& compute, const Linear& linear, size_t begin, size_t end,
               size_t tokens, const Body& body) {
  const size_t strip_rows = compute.kernels.strip_rows;
  for (size_t strip = begin; strip < end; strip += kTileRows / strip_rows) {
    const size_t strips = std::min(kTileRows / strip_rows, end - strip);
    const size_t outputs = std::min(strips * strip_rows, linear.outputs() - strip * strip_rows);
    for (size_t token = 0; token < tokens; token += kTileTokens) {
      body(Linear::Tile{strip, strips, strip * strip_rows, outputs, token,
                        std::min(kTileTokens, tokens - token)});
    }
  }
}

void multiply_strips(Compute& compute, const Product& product, const Linear::Input& input,
                     size_t begin, size_t end, size_t thread) {
  float* sums = compute.thread_scratch[thread].reserve(kTileFloats);
  for_tiles(compute, product.linear, begin, end, input.whole.tokens, [&](const Linear::Tile& tile) {
    product.linear.multiply(compute.kernels, input, tile, sums);
    for (size_t token = 0; token < tile.tokens; ++token) {
      float* out = product.out[tile.first_token + token] + tile.first_output;
      if (product.accumulate) {
        compute.kernels.add(out, sums + token * kTileRows, tile.outputs, out);
      } else {
        std::copy_n(sums + token * kTileRows, tile.outputs, out);
      }
    }
  });
}

}  // namespace

Linear::Linear(Compute& compute, const LinearWeights& weights)
    : Linear(compute, weights, MatrixSource(compute, weights.matrix)) {}

Linear::Linear(Compute& compute, const LinearWeights& weights, const MatrixSource& source)
    : tensor_name_(weights.matrix.tensor->name),
      kernel_(source.kernel()),
      outputs_(weights.matrix.tensor->rows()),
      strip_count_(divide_up(outputs_, compute.kernels.strip_rows)),
      strip_bytes_(source.bytes_per_row() * compute.kernels.strip_rows),
      packed_(strip_count_ * strip_bytes_, Pages::Size::kHuge),
      scale_(source.scale()),
      input_norm_(weights.input_norm, weights.input_norm_epsilon),
      bias_(weights.bias.values()) {
  compute.pool.for_ranges(strip_count_, [&](size_t begin, size_t end, size_t /*thread*/) {
    std::vector<std::byte> rows(strip_bytes_);
    for (size_t strip = begin; strip < end; ++strip) {
      source.read(strip * compute.kernels.strip_rows, rows);
      kernel_.pack(rows.data(), source.bytes_per_row(), packed_.data() + strip * strip_bytes_);
    }
  });
  if (weights.matrix.update != nullptr)
    update_.emplace(compute.kernels, LowRankRows(weights.matrix));
}

void Linear::multiply(const kernels::Kernels& kernels, const Input& input, const Tile& tile,
                      float* out) const {
  kernel_.multiply(packed_.data() + tile.first_strip * strip_bytes_, tile.strips, input.whole,
                   tile.first_token, tile.tokens, out);
  for (size_t token = 0; scale_ != 1 && token < tile.tokens; ++token) {
    kernels.scale(out + token * kTileRows, scale_, tile.outputs, out + token * kTileRows);
  }
  if (update_) {
    update_->add_to(kernels, input.reduced, tile.first_strip, tile.strips, tile.first_token,
                    tile.tokens, out);
  }
  if (bias_.empty()) return;
  for (size_t token = 0; token < tile.tokens; ++token) {
    float* sums = out + token * kTileRows;
    kernels.add(sums, &bias_[tile.first_output], tile.outputs, sums);
  }
}

void project(Compute& compute, const LinearInput& input, std::initializer_list<Product> products) {
  if (input.rows.count == 0) return;
  std::array<const Linear*, Compute::kMaxSharedProducts> linears{};
  size_t count = 0;
  size_t strips = 0;
  for (const Product& product : products) {
    linears.at(count++) = &product.linear;
    strips += product.linear.strips();
  }
  const PreparedInputs prepared = prepare(compute, input, {linears.data(), count});
  compute.pool.for_ranges(strips, [&](size_t begin, size_t end, size_t thread) {
    size_t first = 0;
    for (size_t i = 0; i < count; ++i) {
      const size_t last = first + linears[i]->strips();
      multiply_strips(compute, products.begin()[i], prepared[i],
                      std::clamp(begin, first, last) - first, std::clamp(end, first, last) - first,
                      thread);
      first = last;
    }
  });
}

void project_gated(Compute& compute, const LinearInput& input, const Linear& gate, const Linear& up,
                   Rows out, Activation activation) {
  if (input.rows.count == 0) return;
  const auto combine = activation == Activation::kSilu ? compute.kernels.silu_multiply
                                                       : compute.kernels.relu2_multiply;
  const PreparedInputs prepared = prepare(compute, input, std::array{&gate, &up});
  compute.pool.for_ranges(gate.strips(), [&](size_t begin, size_t end, size_t thread) {
    float* gates = compute.thread_scratch[thread].reserve(2 * kTileFloats);
    float* ups = gates + kTileFloats;
    for_tiles(compute, gate, begin, end, out.count, [&](const Linear::Tile& tile) {
      gate.multiply(compute.kernels, prepared[0], tile, gates);
      up.multiply(compute.kernels, prepared[1], tile, ups);
      for (size_t token = 0; token < tile.tokens; ++token) {
        combine(gates + token * kTileRows, ups + token * kTileRows, tile.outputs,
                out[tile.first_token + token] + tile.first_output);
      }
    });
  });
}

}  // namespace lathe
