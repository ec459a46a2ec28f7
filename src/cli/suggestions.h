#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>

namespace lathe::cli {

// What the scripts in packaging/completion/ ask for, as `lathe __complete WORD...`. The last of
// `words` is the one being typed. The first line says what the shell should offer from the disk:
// `files`, `folders` or `nothing`. Each further line is a word, a tab and a description.
void print_suggestions(const CLI::App& app, std::span<const std::string> words);

}  // namespace lathe::cli
