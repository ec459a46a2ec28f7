#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "engine/request.h"

namespace lathe::cli {

void add_reply_limit_flag(CLI::App& command, std::optional<size_t>& max_tokens);
void add_sampling_flags(CLI::App& command, SamplingOptions& sampling);

}  // namespace lathe::cli
