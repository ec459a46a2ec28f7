#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "models/architecture.h"

namespace lathe {

using TensorNames = std::unordered_set<std::string>;

// Which weights are loaded, and which are multiplied from their files.
struct Residency {
  size_t total_bytes = 0;  // also counts a table that is only ever read by the row
  size_t resident_bytes = 0;
  size_t mapped_bytes = 0;
  TensorNames mapped_tensors;

  // Of the resident tensors, how many have a codebook type, and which of those are expanded.
  size_t codebook_tensors = 0;
  TensorNames expanded_tensors;
  size_t expansion_bytes = 0;  // which `resident_bytes` includes

  // What one token reads on average.
  size_t read_bytes = 0;
  size_t read_expert_bytes = 0;
  size_t read_mapped_bytes = 0;
};

// Tensors that are loaded together or not at all: one, or those that a folder has for a stack.
struct WeightUnit {
  std::vector<const Tensor*> tensors;
  BlockType type = BlockType::F32;  // as it is multiplied
  size_t weights = 0;
  size_t bytes = 0;
  float share = 1;
  bool can_stay_mapped = true;
};

// Those of some layers, and any further ones that are named.
std::vector<WeightUnit> weight_units(const Manifest& manifest, LayerRange layers,
                                     const TensorNames& further = {});

// Once it is loaded, with an adapter's update.
size_t bytes_to_hold(const Weight& weight);

// Weights that every token needs are loaded first, and then experts, as far as `budget` goes.
// Without one, a model that does not fit leaves all of its experts mapped: the system then keeps
// those that are chosen most, and gives their memory up as the context fills.
Residency place_weights(const Manifest& manifest, std::optional<size_t> budget,
                        size_t available_bytes, LayerRange layers = {},
                        const TensorNames& further = {});

}  // namespace lathe
