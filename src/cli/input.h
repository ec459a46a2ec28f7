#pragma once

#include <cstddef>
#include <string>

namespace lathe::cli {

// What messages call `file`, which is "-" for standard input.
std::string input_name(const std::string& file);

// Reads a file or a pipe to its end, or until it has more than `limit` bytes. A closed standard
// input counts as empty.
std::string read_input(const std::string& file, size_t limit);

}  // namespace lathe::cli
