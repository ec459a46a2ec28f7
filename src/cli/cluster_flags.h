#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "engine/options.h"

// For the commands that can spread a model over the ranks of mpirun.
namespace lathe::cli {

void add_cluster_flags(CLI::App& command, EngineOptions& options);

// Runs `command` on rank 0 or in a lone process. Other ranks hold layers of `model` until it ends.
void run_on_ranks(const std::string& model, const std::string& quantize, EngineOptions& options,
                  const std::function<void()>& command);

}  // namespace lathe::cli
