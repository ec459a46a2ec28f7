#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "layers/compute.h"
#include "layers/norm.h"
#include "layers/paged_cache.h"
#include "layers/rows.h"

namespace lathe {

struct AttentionShape {
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  std::optional<float> scale = {};  // of the scores; by default 1 / sqrt(head_size)

  size_t query_width() const { return heads * head_size; }
  size_t kv_width() const { return kv_heads * head_size; }
};

// Normalises each head of a row, if there is a norm, and turns it by the row's RoPE angles.
void rotate_heads(const kernels::Kernels& kernels, const RmsNorm& norm,
                  std::span<const float> angles, std::span<float> heads);

// Causal grouped-query attention over one layer's streams of keys and values.
class Attention {
 public:
  Attention(CacheLayout& layout, const AttentionShape& shape, CacheTypes types);

  void store(const kernels::Kernels& kernels, const Place& place, const float* keys,
             const float* values) const;
  // Gives a place the keys and values that its position had one loop earlier.
  void repeat_last_loop(const kernels::Kernels& kernels, const Place& place) const;

  // Every row must have been stored. A `window` other than 0 limits a row to that many positions,
  // its own included. `out` may be `queries`.
  void attend(Compute& compute, std::span<const Place> places, size_t window, Rows queries,
              Rows out) const;

 private:
  kernels::CachedHead head(const Place& place, size_t kv_head) const;

  AttentionShape shape_;
  kernels::CachedStream keys_;
  kernels::CachedStream values_;
};

}  // namespace lathe
