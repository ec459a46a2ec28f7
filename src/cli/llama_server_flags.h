#pragma once

#include <CLI/CLI.hpp>
#include <cstddef>

#include "engine/options.h"

namespace lathe::cli {

// What `serve` takes only so that a llama-server command line or environment starts it unchanged.
class LlamaServerFlags {
 public:
  void add_to(CLI::App& command);
  // After parsing. Logs each flag that has no effect.
  void apply(const CLI::App& command, EngineOptions& options) const;

 private:
  size_t rows_in_pass_ = 0;
  size_t prompt_threads_ = 0;
  bool mmap_ = true;
  bool no_mmap_ = false;
};

// After parsing: gives the flags that the command line left out their values from llama-server's
// environment variables, and warns of those variables that have no flag here.
void read_llama_server_variables(CLI::App& command);

}  // namespace lathe::cli
