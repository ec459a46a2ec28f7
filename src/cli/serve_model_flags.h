#pragma once

#include <CLI/CLI.hpp>
#include <set>
#include <string>
#include <vector>

#include "cli/llama_server_flags.h"
#include "server/served_model.h"

namespace lathe::cli {

constexpr const char* kSeveralModelsGroup = "Without -m";

// The flags of `serve` that concern one model, which a preset may set too.
class ServedModelFlags {
 public:
  // Both must stay where they are until `finish`.
  void add_to(CLI::App& command);
  // After parsing, with these flags' say in which model is meant.
  void finish(const CLI::App& command, std::string& model);
  // These flags, with the preset's on top. Throws `UsageError`.
  ServedModelFlags with(const Preset& preset) const;
  server::ModelSettings settings() const;

  EngineOptions engine;
  std::string quantize;
  server::ServiceOptions service;

 private:
  KeepAlive keep_alive_ = kUsualKeepAlive;
  LlamaServerFlags llama_server_;
  std::vector<LlamaServerFlags> beneath_;  // whose temporary files the options may name
  std::set<std::string> given_;
  std::string engine_key_;
};

}  // namespace lathe::cli
