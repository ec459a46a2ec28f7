#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "engine/request.h"
#include "formats/stored_sampling.h"

namespace lathe::cli {

void add_sampling_flags(CLI::App& command, SamplingOptions& sampling);
// After parsing: what the model's files say holds where no flag was given.
void adopt_stored_sampling(const CLI::App& command, const StoredSampling& stored,
                           SamplingOptions& sampling);
// The same without a log line. Returns the flags that would have had that effect.
std::string adopt_unless_given(const std::function<bool(const char* flag)>& is_given,
                               const StoredSampling& stored, SamplingOptions& sampling);

}  // namespace lathe::cli
