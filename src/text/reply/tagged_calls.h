#pragma once

#include <string_view>

#include "text/reply/call_format.h"

// Calls that put each argument between tags, a string as it is and any other value as JSON.
namespace lathe::reply {

struct CallTags {
  std::string_view name_open;  // the name runs from here to a space or an angle bracket
  std::string_view key_open;
  std::string_view key_close;
  std::string_view value_open;  // may be empty
  std::string_view value_close;
  std::string_view arguments_close;
};

// All of a call's arguments, each followed by white space. Throws `SchemaError`.
Pattern tagged_arguments(const Tool& tool, const CallTags& tags);

CallReader tagged_call_reader(Tools tools, const CallTags& tags);

}  // namespace lathe::reply
