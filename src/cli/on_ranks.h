#pragma once

#include <functional>
#include <string>

#include "engine/options.h"

namespace lathe::cli {

// Runs `command` on rank 0 or in a lone process. Other ranks hold layers of `model` until it ends.
void run_on_ranks(const std::string& model, const std::string& quantize, EngineOptions& options,
                  const std::function<void()>& command);

}  // namespace lathe::cli
