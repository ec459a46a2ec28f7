#pragma once

#include <string_view>

#include "text/reply/call_format.h"

// Calls that give the tool's name, and then its arguments as a JSON object.
namespace lathe::reply {

Pattern json_arguments(const Tool& tool);

// With a space after each comma and colon, as Python writes it and so as the models have seen it.
std::string dump_spaced_json(const Json& value);

// Where a call has its name. The arguments begin at the next brace.
struct NamePlace {
  std::string_view after;
  std::string_view ending_bytes;  // any of these ends it
  std::string_view suffix{};      // if not empty, the last of these and what follows are dropped
};
CallReader named_json_reader(const NamePlace& name);

// The rest is for calls that are one object, which holds both.
// From `"name"` to the end of the arguments, which are under `arguments_key`.
Pattern json_call_members(Tools tools, std::string_view arguments_key);
// The whole object, with `"arguments"`.
Pattern json_call(Tools tools);
CallReader json_call_reader(Tools tools);
std::string json_call_text(const PastCall& call);

}  // namespace lathe::reply
