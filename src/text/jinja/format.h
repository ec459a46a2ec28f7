#pragma once

#include <vector>

#include "text/jinja/value.h"

namespace lathe::jinja {

// Python's `pattern % values`.
Text format_percent(const Text& pattern, const Value& values);

// Python's `pattern.format(*positional, **named)`.
Text format_braces(const Text& pattern, const std::vector<Value>& positional, const Dict& named);

}  // namespace lathe::jinja
