#pragma once

#include <vector>

#include "device/cpu/kernels/kernels.h"
#include "device/device.h"

namespace lathe {

class CpuNorm final : public Norm {
 public:
  explicit CpuNorm(const NormWeights& weights)
      : gain_(weights.gains()), bias_(weights.bias.values()), epsilon_(weights.epsilon) {}

  // Null if the model has no such norm.
  const CpuNorm* if_present() const { return gain_.empty() ? nullptr : this; }

  // `out` may be `values`.
  void apply(const kernels::Kernels& kernels, const float* values, float* out) const {
    if (bias_.empty()) return kernels.rms_norm(values, gain_.data(), gain_.size(), epsilon_, out);
    kernels.layer_norm(values, gain_.data(), bias_.data(), gain_.size(), epsilon_, out);
  }

 private:
  std::vector<float> gain_;
  std::vector<float> bias_;
  float epsilon_;
};

}  // namespace lathe
