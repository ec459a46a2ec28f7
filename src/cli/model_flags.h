#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/json.h"
#include "engine/engine.h"
#include "engine/request.h"

namespace CLI {
class App;
}

// The arguments that every command which opens a model spells in the same way.
namespace lathe::cli {

// MODEL, as the first positional argument or as -m. Call it before adding other positionals.
void add_model_argument(CLI::App& command, std::string& model);
void add_engine_flags(CLI::App& command, EngineOptions& options);
void add_sampling_flags(CLI::App& command, SamplingOptions& sampling);

// Refuses a config.json whose model could not run, before its weights are downloaded.
void check_config(const Json& config, std::string_view source);
// The path of MODEL, which is downloaded first if it is a hub name that is not in the cache.
std::filesystem::path resolve(std::string_view model);

}  // namespace lathe::cli
