#pragma once

#include <span>

#include "device/cpu/cache.h"
#include "device/cpu/compute.h"

// Grouped-query attention; see the same names in `Device`.
namespace lathe {

void store_heads(const kernels::Kernels& kernels, const CachedHeads& cached, const Place& place,
                 const float* keys, const float* values);
void repeat_last_loop(const kernels::Kernels& kernels, const CachedHeads& cached,
                      const Place& place);
void attend(Compute& compute, const CachedHeads& cached, std::span<const Place> places,
            const Softmax& softmax, HostRows queries, HostRows out);

}  // namespace lathe
