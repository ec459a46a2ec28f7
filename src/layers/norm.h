#pragma once

#include <vector>

#include "kernels/kernels.h"
#include "layers/weight.h"

namespace lathe {

class RmsNorm {
 public:
  RmsNorm(const Weight& gain, float epsilon) : gain_(gain.values()), epsilon_(epsilon) {}

  // False if the model has no such norm.
  explicit operator bool() const { return !gain_.empty(); }
  const RmsNorm* if_present() const { return gain_.empty() ? nullptr : this; }

  // `out` may be `values`.
  void apply(const kernels::Kernels& kernels, const float* values, float* out) const {
    kernels.rms_norm(values, gain_.data(), gain_.size(), epsilon_, out);
  }

 private:
  std::vector<float> gain_;
  float epsilon_;
};

class LayerNorm {
 public:
  LayerNorm(const Weight& gain, const Weight& bias, float epsilon)
      : gain_(gain.values()), bias_(bias.values()), epsilon_(epsilon) {}

  // `out` may be `values`.
  void apply(const kernels::Kernels& kernels, const float* values, float* out) const {
    kernels.layer_norm(values, gain_.data(), bias_.data(), gain_.size(), epsilon_, out);
  }

 private:
  std::vector<float> gain_;
  std::vector<float> bias_;
  float epsilon_;
};

}  // namespace lathe
