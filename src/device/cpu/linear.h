#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/cpu/activation.h"
#include "device/cpu/compute.h"
#include "device/cpu/low_rank.h"
#include "device/cpu/matrices.h"
#include "device/cpu/norm.h"
#include "device/host_rows.h"
#include "device/weight.h"

namespace lathe {

// A matrix with its bias, and with an adapter's update.
class CpuLinear final : public Linear {
 public:
  CpuLinear(Compute& compute, const LinearWeights& weights, const Placement& placement);

  const std::string& tensor_name() const { return tensor_name_; }
  const Matrices& matrix() const { return matrix_; }
  size_t outputs() const { return matrix_.outputs(); }
  size_t strips() const { return matrix_.strips(); }
  const CpuNorm& input_norm() const { return input_norm_; }
  const std::optional<LowRankProduct>& update() const { return update_; }

  struct Input {
    kernels::PreparedInput whole;
    kernels::PreparedInput reduced;  // by the update; it has no tokens unless one applies
  };

  // Writes a tile's results, bias included, with a stride of `kernels::kTileRows`.
  void multiply(const kernels::Kernels& kernels, const Input& input, const Tile& tile,
                float* out) const;

 private:
  std::string tensor_name_;
  Matrices matrix_;
  CpuNorm input_norm_;
  std::vector<float> bias_;
  std::optional<LowRankProduct> update_;
};

// These two are `Input` and `Product` in the host's terms.
struct CpuInput {
  HostRows rows;
  const CpuNorm* norm = nullptr;
  float adapter_scale = 1;
};

struct CpuProduct {
  const CpuLinear* linear = nullptr;
  HostRows out;
  bool accumulates = false;
};

// For an operation that multiplies the tiles itself. It is valid until the next product.
CpuLinear::Input prepare_input(Compute& compute, const CpuInput& input, const CpuLinear& linear);

// Multiplies one input by a few matrices, in one parallel loop.
void project(Compute& compute, const CpuInput& input, std::span<const CpuProduct> products);

// out = activation(gate * input) * (up * input), with neither factor leaving the cache.
void project_gated(Compute& compute, const CpuInput& input, const CpuLinear& gate,
                   const CpuLinear& up, HostRows out, GatedActivation activation);

}  // namespace lathe
