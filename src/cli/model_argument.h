#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace lathe::cli {

// MODEL, as the first positional argument or as -m. Call it before adding other positionals.
void add_model_argument(CLI::App& command, std::string& model);

}  // namespace lathe::cli
