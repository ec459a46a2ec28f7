#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace lathe::cli {

// Parses `arguments`, which leave out the program's name, and takes llama.cpp's spellings of the
// declared flags too: those of one dash and several letters, which CLI11 cannot declare, further
// long names, and underscores for hyphens. Values, and what follows `--`, stay as they are.
void parse_with_aliases(CLI::App& app, std::vector<std::string> arguments);

}  // namespace lathe::cli
