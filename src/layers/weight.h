#pragma once

#include <cstddef>
#include <optional>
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

  explicit operator bool() const { return tensor != nullptr; }

  size_t stored_index(size_t output) const;
  // A vector's values, or none if it is absent.
  std::vector<float> values() const;
};

// Where the paired order keeps an output of heads of that size.
size_t paired_index(size_t output, size_t head_size);

}  // namespace lathe
