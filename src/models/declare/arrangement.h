#pragma once

#include <functional>
#include <string>
#include <vector>

#include "device/weight.h"
#include "formats/checkpoint.h"

namespace lathe {

// How a tensor holds a weight. By default it is the weight, as its layer wants it.
struct Stored {
  Order rows = {};         // of a vector, its values
  size_t tensor_rows = 0;  // if the tensor has further rows, for other weights
  // A matrix is loaded as floats if its own file needs this. So let the layer take that file's
  // order, and give one only to the other container.
  Order columns = {};
  // From a stored value to the layer's. A GGUF has none, since `convert` could not undo it.
  std::function<float(float)> value_of = {};
  size_t tensor_columns = 0;  // as `tensor_rows`
  bool transposed = false;    // see `Weight`; only in a folder

  std::vector<size_t> tensor_shape(std::vector<size_t> shape) const {
    if (tensor_rows != 0) shape.front() = tensor_rows;
    if (tensor_columns != 0) shape.back() = tensor_columns;
    if (transposed) std::swap(shape.front(), shape.back());
    return shape;
  }
  // The layer's view of a tensor, for a weight of that shape.
  Weight view(const Tensor& tensor, const std::vector<size_t>& shape) const {
    const bool is_vector = shape.size() == 1;
    return {.tensor = &tensor,
            .rows = is_vector ? Order() : rows,
            .columns = is_vector ? rows : columns,
            .value_of = value_of,
            .transposed = transposed};
  }
};

// How each container holds a weight, in a model and in an adapter. `convert` writes `gguf`, which
// must be a whole tensor.
struct Arrangement {
  // Some GGUFs have that tensor only as rows of a larger one.
  struct Merged {
    std::string module;  // such as "attn_qkv", in the same block
    Order rows;
    size_t tensor_rows = 0;
  };

  Stored gguf = {};
  Stored folder = {};
  Merged merged = {};

  const Stored& in(Container container) const {
    return container == Container::kGguf ? gguf : folder;
  }
};

// Files differ in whether they keep outer extents of 1.
inline bool is_same_shape(std::vector<size_t> a, std::vector<size_t> b) {
  if (a.empty() || b.empty() || a.back() != b.back()) return a == b;
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

}  // namespace lathe
