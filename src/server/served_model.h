#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "host/loaded_models.h"
#include "host/model_facts.h"
#include "host/presets.h"
#include "server/service.h"

namespace lathe::server {

// What the server's flags and a preset's make of one model.
struct ModelSettings {
  ServiceOptions service;
  // It has no name or files yet, and its key spells only the flags that shape the engine.
  ModelRecipe recipe;
  // Gives the default sampling what the model's files say, where no flag does.
  std::function<void(const StoredSampling& stored, SamplingOptions& sampling)> adopt_sampling;
};

// Throws if one of the preset's flags is wrong.
using Configure = std::function<ModelSettings(const Preset& preset)>;

// One name that the server answers to, as its files were at one time.
struct ServedModel {
  enum class Source { kFiles, kPresetsFile, kClient };

  ServiceOptions service;
  ModelOutline outline;
  int64_t modified_at = 0;  // as `unix_time`

  Source source = Source::kFiles;
  Preset preset = {};
  std::string licence = {};
  ModelRecipe recipe = {};
  std::string stamp = {};    // of its files' sizes and times
  std::string problem = {};  // why it cannot run; then it is not listed

  const std::string& name() const { return service.model_name; }
  // The error for a client, who need not learn where files are.
  HttpError failure(std::string_view reason) const;
};

using ModelPointer = std::shared_ptr<const ServedModel>;

// Throws `UsageError` if no request could run with the defaults.
void check_request_defaults(Request defaults, size_t vocabulary);

}  // namespace lathe::server
