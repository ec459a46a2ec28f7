#pragma once

#include <string_view>

#include "text/reply/call_format.h"

// Calls that are a tool's name and then an object in the notation of `Pattern::bare_key_json`.
namespace lathe::reply {

Pattern bare_key_call(Tools tools, std::string_view quote);

// Both texts must outlive it.
CallReader bare_key_call_reader(std::string_view name_open, std::string_view quote);

}  // namespace lathe::reply
