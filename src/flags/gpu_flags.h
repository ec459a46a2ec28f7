#pragma once

#include <CLI/CLI.hpp>
#include <vector>

#include "device/cuda/module/driver.h"
#include "engine/options.h"

namespace lathe {

void add_gpu_flags(CLI::App& command, GpuOptions& options);
// For planning with cards that are not there.
void add_made_up_cards_flag(CLI::App& command, std::vector<cuda::CardInfo>& cards);

}  // namespace lathe
