#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "base/json.h"

namespace lathe::hub {

// Sees a safetensors model's config.json before anything is stored, and throws to refuse it.
using ConfigCheck = std::function<void(const Json& config, std::string_view source)>;

// Turns a MODEL argument into what `Checkpoint` opens: an existing path as it is, or a hub name
// `org/repo[:quant]` from the cache, downloading it first if it is not there.
std::filesystem::path resolve_model(std::string_view model, const ConfigCheck& check = {});

// Brings the cache's copy of a hub name up to the newest revision, and returns its path.
std::filesystem::path pull(std::string_view model, const ConfigCheck& check = {});

}  // namespace lathe::hub
