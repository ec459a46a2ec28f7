#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "engine/engine.h"
#include "engine/request.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

// The arguments that every command which opens a model spells in the same way.
namespace lathe::cli {

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostRowsInBatch = 1 << 16;

// A decimal number in a range. A negative value, where `low` allows one, is stored as 0.
CLI::Option* add_count_flag(CLI::App& command, const std::string& flag, size_t& value, int64_t low,
                            int64_t high, const std::string& help);
CLI::Option* add_loops_flag(CLI::App& command, std::optional<size_t>& loops,
                            const std::string& help);
// "500M" or "4.5GB", in the decimal units that hubs and disks count in.
CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, size_t least,
                           const std::function<void(size_t bytes)>& store, const std::string& help);
CLI::Option* add_token_limit_flag(CLI::App& command, const std::string& flag,
                                  std::optional<size_t>& tokens, const std::string& help);
void add_reply_limit_flag(CLI::App& command, std::optional<size_t>& max_tokens);

// MODEL, as the first positional argument or as -m. Call it before adding other positionals.
void add_model_argument(CLI::App& command, std::string& model);
// Refuses an empty value, as from a script's unset variable.
CLI::Option* add_path_flag(CLI::App& command, const std::string& flag, std::filesystem::path& path,
                           const std::string& help);
void add_chat_template_flag(CLI::App& command, EngineOptions& options);
CLI::Option* add_head_type_flag(CLI::App& command, std::optional<BlockType>& type,
                                const std::string& help);
void add_engine_flags(CLI::App& command, EngineOptions& options);
void add_vision_flags(CLI::App& command, EngineOptions& options);
void add_cache_flags(CLI::App& command, EngineOptions& options);
void add_sampling_flags(CLI::App& command, SamplingOptions& sampling);

// Refuses a config.json whose model could not run, before its weights are downloaded.
void check_config(const Json& config, std::string_view source);
// The path of MODEL, which is downloaded first if it is a hub name that is not in the cache.
std::filesystem::path resolve(std::string_view model);

}  // namespace lathe::cli
