#pragma once

#include <memory>

#include "device/cpu/compute.h"
#include "device/cuda/module/driver.h"
#include "device/device.h"

// This machine's cards, through the module that LATHE_DEVICE_MODULE names, or else lathe-cuda.so.
namespace lathe::cuda {

// Throws if there is no module, no driver or no card, with the remedy.
size_t count_cards();
CardInfo describe_card(size_t index);

// The first time, it tries the card's kernels against the CPU's, and throws at any difference.
// `host` must outlive the device, which uses its threads for loading, for `embed` and for experts
// in RAM. An operation cuts its work into pieces that need about `piece_bytes` of working memory.
std::unique_ptr<Device> open_card(const CardInfo& card, Compute& host,
                                  size_t piece_bytes = size_t{64} << 20);

}  // namespace lathe::cuda
