#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "formats/tensor.h"

namespace lathe {

struct LowRankUpdate;

// A tensor as a layer wants it. Layers rotate channel i of a head with channel i + size / 2, as
// transformers does; some GGUFs store those two side by side, and are put back in order on loading.
struct Weight {
  const Tensor* tensor = nullptr;         // null for an optional weight that is absent
  size_t paired_head_size = 0;            // not 0 if the file stores its outputs in such pairs
  const LowRankUpdate* update = nullptr;  // an adapter's, whose file has an order of its own
  size_t update_paired_head_size = 0;

  bool is_master = false;         // floats that are rounded to trits on loading
  bool per_token_inputs = false;  // if it is ternary, it was trained on one int8 scale per token
  std::optional<BlockType> recoded_as = {};  // quantised on loading
  bool transposed = false;                   // its stored rows are the inputs
  float offset = 0;                          // is added to a vector's stored values

  explicit operator bool() const { return tensor != nullptr; }

  size_t outputs() const { return transposed ? tensor->columns() : tensor->rows(); }
  size_t inputs() const { return transposed ? tensor->rows() : tensor->columns(); }
  size_t stored_index(size_t output) const;
  // Whole rows of inputs in the stored order of outputs, as many as fill `rows`.
  void decode(size_t first_output, std::span<float> rows) const;
  // A vector's values, or none if it is absent.
  std::vector<float> values() const;
};

// Matrices of one shape and type, such as a layer's experts.
struct WeightStack {
  std::vector<Tensor> matrices;
  bool transposed = false;
};

// Where the paired order keeps an output of heads of that size.
size_t paired_index(size_t output, size_t head_size);

}  // namespace lathe
