#pragma once

#include <span>
#include <vector>

#include "layers/latent_attention.h"

namespace lathe {

struct IndexShape {
  size_t heads = 0;
  size_t width = 0;
  size_t picks = 0;
};

// Picks the positions that sparse attention sees, by a cheap score of every one. Its keys are
// always cached as f16: they are small, and rounding them further would change the picks.
class AttentionIndex {
 public:
  AttentionIndex(CacheLayout& layout, const IndexShape& shape);

  // Otherwise the row sees every position, and needs no queries.
  bool must_pick(const Place& place) const { return place.position >= shape_.picks; }

  void store(const kernels::Kernels& kernels, const Place& place, const float* key) const;
  // A position scores the sum over heads of weight * max(0, query . key). Ties go to the earlier.
  std::vector<Picks> pick(Compute& compute, std::span<const Place> places, Rows queries,
                          Rows weights) const;

 private:
  kernels::CachedRows cached(const Place& place) const {
    return {place.pages, stream_, shape_.width};
  }
  void score(const kernels::Kernels& kernels, const Place& place, const float* queries,
             const float* weights, size_t first, std::span<float> scores) const;

  IndexShape shape_;
  kernels::CachedStream stream_;
};

}  // namespace lathe
