#pragma once

#include "device/cuda/workshop.h"
#include "device/sparse_attention.h"

namespace lathe::cuda {

// A card lays all streams out alike, so these serve dense attention too.
class CardAttention final : public SparseAttention {
 public:
  explicit CardAttention(Workshop& shop) : shop_(shop), card_(shop.card) {}

  // See `Device`.
  void repeat_last_loop(const CachedHeads& cached, const Places& places);
  void attend_heads(const CachedHeads& cached, const Places& places, const Softmax& softmax,
                    const Picks& picks, Rows queries, Rows out);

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
              Rows queries) override {
    attend_heads(cached, places, {scale}, picks, queries, queries);
  }

 private:
  const Location* locations(const Stream& stream, const Places& places);
  // Fills in the rows, the tiles and the parts.
  void run(Attention job, const Stream& stream, const Places& places,
           std::span<const uint32_t> last_seen = {});
  void run_tiles(Attention job, const std::vector<QueryTile>& tiles, bool splits);

  Workshop& shop_;
  Card& card_;
};

}  // namespace lathe::cuda
