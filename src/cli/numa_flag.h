#pragma once

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace lathe::cli {

// Takes effect as it is parsed, which is before any thread starts.
CLI::Option* add_numa_flag(CLI::App& command);

}  // namespace lathe::cli
