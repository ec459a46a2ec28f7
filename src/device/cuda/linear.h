#pragma once

#include <optional>

#include "device/cuda/matrices.h"
#include "device/cuda/norm.h"

namespace lathe::cuda {

// A matrix with its bias, and with an adapter's update.
class CardLinear final : public Linear {
 public:
  CardLinear(Workshop& shop, const LinearWeights& weights);

  const MatrixForm& form() const { return matrix_.form(); }
  bool shares_input_with(const CardLinear& other) const;
  Multiply prepare(Workshop& shop, const Input& input) const;
  // Computes any update into `addends`, which undoes what was prepared.
  Target target(Workshop& shop, const Input& input, Area& addends, Rows out) const;

 private:
  struct Update {
    CardMatrices down, up;
  };

  CardMatrices matrix_;
  CardNorm input_norm_;
  Memory bias_;
  std::optional<Update> update_;
};

struct CardProduct {
  const Linear& linear;
  Rows out;
  Outcome outcome = Outcome::kReplaced;
  float limit = 0;
  float gate_cap = 0;
};

void scale_rows(Card& card, Rows rows, const std::vector<float>& factor_by_row);

// Multiplies one input by a few matrices, in order. Neighbours of one type share a launch.
void project(Workshop& shop, const Input& input, const std::vector<CardProduct>& products);

}  // namespace lathe::cuda
