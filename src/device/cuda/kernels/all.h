#pragma once

// The headers of this folder are compiled twice: by nvcc after module/primitives.cuh, and for the
// host after the emulator's twin of that file.
//
// A kernel is a struct with a function `run`, which each thread of each block calls. Beside it, an
// overload of `launch` chooses its grid.
#include "device/cuda/kernels/attention.h"
#include "device/cuda/kernels/experts.h"
#include "device/cuda/kernels/index.h"
#include "device/cuda/kernels/inputs.h"
#include "device/cuda/kernels/multiply.h"
#include "device/cuda/kernels/recurrence.h"
#include "device/cuda/kernels/rows.h"
#include "device/cuda/kernels/streams.h"

namespace lathe::cuda {

template <class Launcher>
void launch_operation(const Launcher& launcher, const Operation& operation) {
  std::visit([&](const auto& arguments) { launch(launcher, arguments); }, operation);
}

}  // namespace lathe::cuda
