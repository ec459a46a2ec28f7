#pragma once

#include <span>

namespace lathe::cli {

// Replaces llama.cpp's flags of one dash and several letters, which CLI11 cannot declare, with
// their long names. Leaves what follows `--` alone.
void expand_flag_aliases(std::span<const char*> arguments);

}  // namespace lathe::cli
