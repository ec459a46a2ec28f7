#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace lathe::cli {

// Each is null if there is none.
const CLI::App* find_command(const CLI::App& parent, const std::string& name);
const CLI::Option* find_flag_or_alias(const CLI::App& command, const std::string& name);

// Parses `arguments`, which leave out the program's name, and takes llama.cpp's spellings of the
// declared flags too: those of one dash and several letters, which CLI11 cannot declare, further
// long names, and underscores for hyphens. Values, and what follows `--`, stay as they are.
void parse_with_aliases(CLI::App& app, std::vector<std::string> arguments);

}  // namespace lathe::cli
