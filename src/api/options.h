#pragma once

#include <string>
#include <string_view>

#include "flags/serve_model_flags.h"

// The library's options are the flags of `serve`, without dashes and with underscores.
namespace lathe::api {

// `json` is an object, or empty. The options have a say in which model is meant. Throws
// `UsageError`.
ServedModelFlags read_options(std::string_view json, std::string& model);

// The message with the name of an option wherever it has that of a flag.
std::string naming_options(std::string_view message);

}  // namespace lathe::api
