#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "convert/cache.h"
#include "engine/options.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

// What `convert`, `--quantize`, `list` and `rm` share.
namespace lathe::cli {

// Takes the name of a mix, in any letter case.
CLI::Option* add_type_flag(CLI::App& command, const std::string& flag, std::string& type,
                           const std::string& help);
void add_quantize_flag(CLI::App& command, std::string& type);

// As `resolve`, but with a `type` it gives the cache's converted copy, made first if need be.
// Without one, float weights get a hint.
std::filesystem::path resolve_quantized(std::string_view model, const std::string& type,
                                        size_t threads);

// As `resolve_quantized`, for a command that takes images. Also resolves the options' projector or,
// if they name none, sets the one that comes with the model.
std::filesystem::path resolve_with_projector(std::string_view model, const std::string& type,
                                             EngineOptions& options);

// `path` is what `resolve` gave for `model`.
convert::Provenance provenance_of(std::string_view model, const std::filesystem::path& path);

convert::Cache quantized_cache();
// The copies that `name` stands for: NAME+TYPE as `list` shows it, or all those of a model.
std::vector<convert::Cache::Entry> quantized_copies(const std::string& name);

}  // namespace lathe::cli
