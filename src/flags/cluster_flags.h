#pragma once

#include <CLI/CLI.hpp>

#include "engine/options.h"

namespace lathe {

// For the commands that can spread a model over the ranks of mpirun.
void add_cluster_flags(CLI::App& command, EngineOptions& options);

}  // namespace lathe
