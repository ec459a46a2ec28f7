#pragma once

#include "device/cpu/compute.h"
#include "device/recurrence.h"

namespace lathe {

class CpuRecurrence final : public Recurrence {
 public:
  explicit CpuRecurrence(Compute& compute) : compute_(compute) {}

  void convolve(const ConvolutionShape& shape, Rows weights, const State& state,
                const Places& places, Rows inputs, Rows out, Rows own_taps) override;
  void apply_delta_rule(const DeltaRule& rule, const State& state, const Places& places,
                        Rows inputs, Rows gates) override;

 private:
  Compute& compute_;
  Scratch<float> zeros_;  // is never written
};

}  // namespace lathe
