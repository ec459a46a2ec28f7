#pragma once

#include <CLI/CLI.hpp>
#include <cstddef>
#include <string>

#include "engine/options.h"
#include "flags/template_flag.h"
#include "server/service.h"

namespace lathe {

// What `serve` takes only so that a llama-server command line or environment starts it unchanged.
// Those that set nothing are in foreign_flags.h.
class LlamaServerFlags {
 public:
  void add_to(CLI::App& command, server::ServiceOptions& service);
  // After parsing, with these flags' say in which model is meant.
  void apply(const CLI::App& command, std::string& model, EngineOptions& options,
             server::ServiceOptions& service);

 private:
  size_t rows_in_pass_ = 0;
  size_t prompt_threads_ = 0;
  bool no_mmap_ = false;
  std::string load_mode_;
  std::string hub_file_;
  std::string reasoning_effort_;
  std::string scaled_adapter_;
  TemplateFlag template_;
};

// After parsing: gives the flags that the command line left out their values from llama-server's
// environment variables, and warns of those variables that have no flag here.
void read_llama_server_variables(CLI::App& command);

}  // namespace lathe
