#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/dfa.h"

// Calls that put each argument between tags, a string as it is and any other value as JSON.
namespace lathe::grammar {

struct CallTags {
  std::string_view name_open;  // the name runs from here to a space, quote or angle bracket
  std::string_view key_open;
  std::string_view key_close;
  std::string_view value_open;  // may be empty
  std::string_view value_close;
  std::string_view arguments_close;  // empty if the call's own closing tag comes next
  std::string_view call_close;
  std::string_view string_open{};  // if not empty, strings have it in place of `value_open`

  // Tags with any white space between them.
  using Run = std::vector<std::string_view>;
  // A string may hold any tag, so a value ends only at one of these, where the call goes on.
  std::vector<Run> value_endings() const;
};

// What the strings of such a call may be. These take a while to build, so a format keeps them.
struct TaggedTexts {
  explicit TaggedTexts(const CallTags& call_tags);

  CallTags tags;
  Dfa usual;  // without any of the endings
  // While a required argument is missing. A model that closes its arguments too soon then writes
  // structure, which can be corrected, and not markup into the string.
  Dfa early;
  Dfa simple;  // without the value's closing tag, for a pattern that `usual` would make too large
};

}  // namespace lathe::grammar
