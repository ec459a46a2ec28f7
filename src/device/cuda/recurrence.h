#pragma once

#include "device/cuda/workshop.h"
#include "device/ngrams.h"
#include "device/recurrence.h"

namespace lathe::cuda {

class CardRecurrence final : public Recurrence {
 public:
  explicit CardRecurrence(Workshop& shop) : shop_(shop) {}

  void convolve(const ConvolutionShape& shape, Rows weights, const State& state,
                const Places& places, Rows inputs, Rows out, Rows own_taps) override;
  void apply_delta_rule(const DeltaRule& rule, const State& state, const Places& places,
                        Rows inputs, Rows gates) override;

 private:
  Workshop& shop_;
};

// The table stays in its files, so the host finds the rows. Its state is a few tokens, which go
// back and forth.
class CardNgramLookup final : public NgramLookup {
 public:
  explicit CardNgramLookup(Workshop& shop) : shop_(shop), own_thread_(shop.host.kernels, 1, {}) {}

  std::unique_ptr<NgramTable> load(const NgramHash& hash, const WeightStack& shards) override;
  void look_up(const NgramTable& table, const State& state, const Places& places,
               Rows out) override;

 private:
  Workshop& shop_;
  Compute own_thread_;  // a later card runs while the host's threads are at other work
};

}  // namespace lathe::cuda
