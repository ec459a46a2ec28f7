#pragma once

#include <span>

#include "device/cpu/cache.h"
#include "device/cpu/compute.h"
#include "device/sparse_attention.h"

// See `attend_latent`, `attend_summarised`, `store_heads` and `attend` in `SparseAttention`.
namespace lathe {

// The rows of a batch, with what each of them sees.
struct PickingRows {
  std::span<const Place> places;
  HostRows picks;
  size_t group;
  HostRows queries;
};

void attend_latent(Compute& compute, const Stream& stream, const LatentShape& shape, float scale,
                   const PickingRows& rows);

struct SummarisedRows {
  std::span<const Place> places;  // in the window's stream
  std::span<const Place> summary_places;
  Summaries summaries;
  size_t window;
  HostRows queries;
};

void attend_summarised(Compute& compute, const Stream& recent, size_t heads, const Softmax& softmax,
                       const SummarisedRows& rows);

void store_head_rows(const kernels::Kernels& kernels, const CachedHeads& cached, const Place& place,
                     const float* keys, const float* values);
void attend_head_rows(Compute& compute, const CachedHeads& cached, float scale,
                      const PickingRows& rows);

}  // namespace lathe
