#pragma once

#include <filesystem>
#include <string_view>

namespace lathe::hub {

// Turns a MODEL argument into what `Checkpoint` opens: an existing path as it is, or a hub name
// `org/repo[:quant]` from the cache, downloading it first if it is not there.
std::filesystem::path resolve_model(std::string_view model);

}  // namespace lathe::hub
