#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <optional>
#include <string>

#include "engine/options.h"

// The flags that every command which opens a model spells in the same way.
namespace lathe {

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostParallel = 1024;
constexpr int64_t kMostRowsInBatch = 1 << 16;

void add_engine_flags(CLI::App& command, EngineOptions& options);
// All that `run` and `serve` share.
void add_chat_engine_flags(CLI::App& command, EngineOptions& options, std::string& quantize);
// Checks that the flags for drafts agree, and drops a draft model that would not be used.
void check_draft_flags(EngineOptions& options);
void add_chat_template_flag(CLI::App& command, EngineOptions& options);
void add_quantize_flag(CLI::App& command, std::string& type);

// `convert` has these too.
CLI::Option* add_threads_flag(CLI::App& command, size_t& threads);
CLI::Option* add_override_flag(CLI::App& command, KeyOverrides& overrides);
// Takes effect as it is parsed, which is before any thread starts.
CLI::Option* add_numa_flag(CLI::App& command);
CLI::Option* add_loops_flag(CLI::App& command, std::optional<size_t>& loops,
                            const std::string& help);
CLI::Option* add_head_type_flag(CLI::App& command, std::optional<BlockType>& type,
                                const std::string& help);
// Takes the name of a mix, in any letter case.
CLI::Option* add_type_flag(CLI::App& command, const std::string& flag, std::string& type,
                           const std::string& help);

}  // namespace lathe
