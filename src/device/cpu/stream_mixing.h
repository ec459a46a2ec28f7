#pragma once

#include "device/cpu/compute.h"
#include "device/stream_mixing.h"

namespace lathe {

class CpuStreamMixing final : public StreamMixing {
 public:
  CpuStreamMixing(Compute& compute, const float& adapter_scale)
      : compute_(compute), kernels_(compute.kernels), adapter_scale_(adapter_scale) {}

  void normalize(Rows streams, Rows gains, float epsilon, Rows out) override;
  void mix_gated(Rows streams, const Linear& up, Rows reduced, Rows shares, Rows out) override;
  void mix_balanced(Rows streams, float norm_epsilon, Rows affine, const Balancing& balancing,
                    Rows logits, Rows out) override;
  void mix_by_query(Rows streams, Rows query, Rows out) override;
  void spread(Rows output, Rows weights, Rows streams) override;
  void gate_by_agreement(Rows keys, Rows queries, Rows values) override;

 private:
  Compute& compute_;
  const kernels::Kernels& kernels_;
  const float& adapter_scale_;
};

}  // namespace lathe
