#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "layers/activation.h"
#include "layers/compute.h"
#include "layers/low_rank.h"
#include "layers/matrices.h"
#include "layers/norm.h"
#include "layers/rows.h"
#include "layers/weight.h"

namespace lathe {

struct LinearWeights {
  Weight matrix;
  Weight bias = {};
  Weight input_norm = {};  // some ternary linears normalise their input once more
  float input_norm_epsilon = 0;
};

// A matrix with its bias, and with an adapter's update.
class Linear {
 public:
  Linear(Compute& compute, const LinearWeights& weights);

  const std::string& tensor_name() const { return tensor_name_; }
  const Matrices& matrix() const { return matrix_; }
  size_t outputs() const { return matrix_.outputs(); }
  size_t strips() const { return matrix_.strips(); }
  const RmsNorm& input_norm() const { return input_norm_; }
  const std::optional<LowRankProduct>& update() const { return update_; }

  struct Input {
    kernels::PreparedInput whole;
    kernels::PreparedInput reduced;  // by the update, if there is one
  };

  // Writes a tile's results, bias included, with a stride of `kernels::kTileRows`.
  void multiply(const kernels::Kernels& kernels, const Input& input, const Tile& tile,
                float* out) const;

 private:
  std::string tensor_name_;
  Matrices matrix_;
  RmsNorm input_norm_;
  std::vector<float> bias_;
  std::optional<LowRankProduct> update_;
};

// Rows to multiply, normalised on the way if there is a norm.
struct LinearInput {
  Rows rows;
  const RmsNorm* norm = nullptr;
};

struct Product {
  const Linear& linear;
  Rows out;
  bool accumulate = false;  // adds to `out`, as a residual connection does
};

// Multiplies one input by a few matrices, in one parallel loop.
void project(Compute& compute, const LinearInput& input, std::initializer_list<Product> products);

// out = activation(gate * input) * (up * input), with neither factor leaving the cache.
void project_gated(Compute& compute, const LinearInput& input, const Linear& gate, const Linear& up,
                   Rows out, Activation activation = Activation::kSilu);

}  // namespace lathe
