#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "device/order.h"
#include "formats/tensor.h"

namespace lathe {

struct LowRankUpdate;

// A tensor as a layer wants it. A vector is one row.
struct Weight {
  const Tensor* tensor = nullptr;  // null for an optional weight that is absent
  Order rows = {};
  Order columns = {};
  std::function<float(float)> value_of = {};  // a stored value; if empty, it is that value

  const LowRankUpdate* update = nullptr;  // an adapter's, whose file has orders of its own
  Order update_rows = {};
  Order update_columns = {};

  bool is_master = false;         // floats that are rounded to trits on loading
  bool per_token_inputs = false;  // if it is ternary, it was trained on one int8 scale per token
  std::optional<BlockType> recoded_as = {};  // quantised on loading
  bool transposed = false;                   // its stored rows are the inputs; `rows` picks outputs

  explicit operator bool() const { return tensor != nullptr; }

  size_t outputs() const { return rows.count(transposed ? tensor->columns() : tensor->rows()); }
  size_t inputs() const { return columns.count(transposed ? tensor->rows() : tensor->columns()); }
  // Whether each of its rows is a stored row, unchanged.
  bool has_stored_rows() const {
    return !transposed && !value_of && columns.is_consecutive() && inputs() == tensor->columns();
  }
  Weight pick(const Order& of_rows, const Order& of_columns = {}) const;
  // Whole rows without the update, as many as fill `out`.
  void decode(size_t first_output, std::span<float> out) const;
  // All rows with the update, or none if it is absent.
  std::vector<float> values() const;
};

// Matrices of one shape and type, such as a layer's experts.
struct WeightStack {
  std::vector<Tensor> matrices;
  bool transposed = false;
  Order rows = {};  // of each matrix

  Weight weight(size_t index) const {
    return {.tensor = &matrices[index], .rows = rows, .transposed = transposed};
  }
  std::vector<Weight> weights() const;
};

// A layer norm if it has a bias, and otherwise an RMS norm. Without either gain it is absent.
struct NormWeights {
  Weight gain = {};
  float epsilon = 0;
  Weight bias = {};
  std::vector<float> fixed_gain = {};  // for a norm whose gain no file holds

  explicit operator bool() const { return gain || !fixed_gain.empty(); }
  std::vector<float> gains() const { return gain ? gain.values() : fixed_gain; }
  // With its gain multiplied. This reads the gain, so it is for loading.
  NormWeights times(float factor) const;
};

inline NormWeights fixed_norm(size_t size, float epsilon, float gain = 1) {
  return {.epsilon = epsilon, .fixed_gain = std::vector(size, gain)};
}

struct LinearWeights {
  Weight matrix = {};
  Weight bias = {};
  NormWeights input_norm = {};  // some ternary linears normalise their input once more

  // Some of its outputs.
  LinearWeights pick(const Order& outputs) const {
    return {matrix.pick(outputs), bias.pick({}, outputs), input_norm};
  }
};

enum class Activation {
  kSilu,
  kRelu2,
  kGeluTanh,
  kShiftedSwish,  // gate * sigmoid(1.702 gate), which multiplies up + 1
  kCappedSilu,    // sigmoid(gate) * gate * up, where nothing is cut and the last two have soft caps
};
constexpr float kSwishSlope = 1.702F;

// function(gate) * up, once the gate is cut to at most `limit`, and `up` to within it both ways.
struct GatedActivation {
  Activation function = Activation::kSilu;
  float limit = std::numeric_limits<float>::infinity();
  float gate_cap = 0;  // of `kCappedSilu`, whose cap on `up` is the limit
};

struct RouterSettings {
  enum class Gating { kSoftmax, kSigmoid, kRootOfSoftplus };

  size_t experts = 0;
  size_t chosen = 0;  // for each row
  Gating gating = Gating::kSoftmax;
  bool normalises = false;  // the chosen weights are made to sum to 1
  float scale = 1;          // and then multiplied by this
  // The experts form equal runs. A row chooses only within those whose best two score the most.
  size_t groups = 1;
  size_t chosen_groups = 1;
};

// A layer's routed experts, each a gated feed-forward.
struct ExpertWeights {
  RouterSettings router;
  GatedActivation activation;
  Weight router_matrix;
  Weight router_bias;  // may be absent; it sways the choice, but not the weights
  WeightStack gate, up, down;
  // These may be absent too. The last three have a row for each expert.
  Weight logit_bias = {};
  Weight gate_bias = {}, up_bias = {}, down_bias = {};
  // If it is there, it has the numbers of each token's experts, which the router only weighs.
  Weight by_token = {};
};

}  // namespace lathe
