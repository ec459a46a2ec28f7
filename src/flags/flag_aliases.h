#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace lathe {

// The name under which the command declares a flag, or `given` if it has none.
std::string declared_spelling(const CLI::App& command, const std::string& given);

// Each is null if there is none.
const CLI::App* find_command(const CLI::App& parent, const std::string& name);
const CLI::Option* find_flag_or_alias(const CLI::App& command, const std::string& name);

std::vector<std::string> long_flags_of(const CLI::App& command);

// Parses `arguments`, which leave out the program's name, and takes llama.cpp's spellings of the
// declared flags too: those of one dash and several letters, which CLI11 cannot declare, further
// long names, and underscores for hyphens. Values, and what follows `--`, stay as they are.
// `serve` also knows the flags of foreign_flags.h, and `run` joins the words of its PROMPT.
void parse_with_aliases(CLI::App& app, std::vector<std::string> arguments);

}  // namespace lathe
