#pragma once

#include <string_view>

#include "text/reply/call_format.h"

// Calls that give the tool's name, and then its arguments as a JSON object.
namespace lathe::reply {

Pattern json_arguments(const Tool& tool);

// Where a call has its name. The arguments begin at the next brace.
struct NamePlace {
  std::string_view after;
  std::string_view ending_bytes;  // any of these ends it
  std::string_view suffix{};      // if not empty, the last of these and what follows are dropped
};
CallReader named_json_reader(const NamePlace& name);

// The rest is for calls that are one object, which holds both.
// From `"name"` to the closing brace, with the arguments under `arguments_key`.
Pattern json_call_members(Tools tools, std::string_view arguments_key);
CallReader json_call_reader(Tools tools);

}  // namespace lathe::reply
