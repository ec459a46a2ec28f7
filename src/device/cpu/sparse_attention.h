#pragma once

#include "device/cpu/compute.h"
#include "device/sparse_attention.h"

namespace lathe {

class CpuSparseAttention final : public SparseAttention {
 public:
  explicit CpuSparseAttention(Compute& compute) : compute_(compute) {}

  void pool(const State& state, const Places& places, size_t group, Rows inputs, Rows biases,
            Rows out) override;
  void store(const GroupedStream& cached, const Places& places, Rows rows) override;
  void pick(const GroupedStream& keys, const Places& places, size_t heads, Rows queries,
            Rows weights, Rows picks) override;
  void attend_latent(const Stream& stream, const LatentShape& shape, const Places& places,
                     float scale, const Picks& picks, Rows queries) override;
  void attend_summarised(const Stream& recent, const Summaries& summaries, size_t heads,
                         const Places& places, const Softmax& softmax, Rows queries) override;
  void store_heads(const CachedHeads& cached, const Places& places, Rows keys,
                   Rows values) override;
  void attend(const CachedHeads& cached, const Places& places, float scale, const Picks& picks,
              Rows queries) override;

 private:
  Compute& compute_;
};

}  // namespace lathe
