#pragma once

#include "cuda/emulator/block.h"
#include "device/cuda/module/operations.h"

namespace lathe::cuda::emulator {

// What fresh memory holds: NaN as a float, and far out of range as an index.
constexpr int kPoison = 0xFF;

// Runs an operation's kernel, from the card's own source, one block after another.
void run_operation(Block& block, const Operation& operation);

}  // namespace lathe::cuda::emulator
