#pragma once

#include <CLI/CLI.hpp>
#include <set>
#include <string>

#include "engine/request.h"
#include "formats/stored_sampling.h"

namespace lathe {

void add_sampling_flags(CLI::App& command, SamplingOptions& sampling);
void add_reasoning_flag(CLI::App& command, std::optional<bool>& reasoning);

using GivenFlags = std::set<std::string>;
// After parsing.
GivenFlags names_of_given_flags(const CLI::App& command);
// What the model's files say holds where no flag was given.
void adopt_stored_sampling(const GivenFlags& given, const StoredSampling& stored,
                           SamplingOptions& sampling);
// The same without a log line. Returns the flags that would have had that effect.
std::string adopt_unless_given(const GivenFlags& given, const StoredSampling& stored,
                               SamplingOptions& sampling);

}  // namespace lathe
