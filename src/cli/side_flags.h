#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

// For commands that compare two models, each with flags of its own.
namespace lathe::cli {

// Cuts at spaces outside quotes.
std::vector<std::string> split_words(const std::string& text);

// Parses `text`, the value of `flag`, with the options that `declare` adds.
void parse_side_flags(const std::string& flag, const std::string& text,
                      const std::function<void(CLI::App&)>& declare);

}  // namespace lathe::cli
