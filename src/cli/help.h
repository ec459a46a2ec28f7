#pragma once

#include <CLI/CLI.hpp>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace lathe::cli {

struct Example {
  std::string_view purpose;
  std::string_view command_line;
};

// Call it before adding subcommands, which copy it.
void set_help_format(CLI::App& app);
// Ends the command's --help. Call it after adding subcommands, which would copy it.
void set_examples(CLI::App& command, std::initializer_list<Example> examples,
                  std::string_view notes = "");

// What --help calls the option's value, such as N or PATH.
std::string value_name(const CLI::Option& option);
// Empty unless the option takes one of a fixed set of words.
std::vector<std::string> value_choices(const CLI::Option& option);

}  // namespace lathe::cli
