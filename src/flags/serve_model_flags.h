#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>
#include <vector>

#include "flags/llama_server_flags.h"
#include "flags/sampling_flags.h"
#include "server/models.h"

namespace lathe {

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
  // Loads `model` as the only one, after `finish`. Downloads and converts what is missing.
  std::unique_ptr<server::Models> open(Host& host, const std::string& model) const;

  EngineOptions engine;
  std::string quantize;
  server::ServiceOptions service;

 private:
  KeepAlive keep_alive_ = kUsualKeepAlive;
  LlamaServerFlags llama_server_;
  std::vector<LlamaServerFlags> beneath_;  // whose temporary files the options may name
  GivenFlags given_;
  std::string engine_key_;
};

}  // namespace lathe
