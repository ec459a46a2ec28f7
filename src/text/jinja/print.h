#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace lathe::jinja {

// Python's `str` and `repr`. Both throw for what Python would print with an address.
Text to_text(const Value& value);
Text to_repr(const Value& value);

// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace lathe::jinja
