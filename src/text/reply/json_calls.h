#pragma once

#include <string_view>

#include "text/reply/call_format.h"

// Calls that are a JSON object, with the tool's name and then its arguments.
namespace lathe::reply {

// From `"name"` to the closing brace, with the arguments under `arguments_key`.
Pattern json_call_members(Tools tools, std::string_view arguments_key);

CallReader json_call_reader(Tools tools);

}  // namespace lathe::reply
