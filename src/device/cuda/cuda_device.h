#pragma once

#include <memory>

#include "device/cpu/compute.h"
#include "device/cuda/module/driver.h"
#include "device/device.h"

namespace lathe::cuda {

// See `open_card`.
std::unique_ptr<Device> make_cuda_device(Driver& driver, const CardInfo& card, Compute& host,
                                         size_t piece_bytes);

}  // namespace lathe::cuda
