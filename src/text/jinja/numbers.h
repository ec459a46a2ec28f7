#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace lathe::jinja {

// Python's `int(text, base)` and `float(text)`, for ASCII digits. Nothing if `text` is no number.
std::optional<Int> parse_integer(std::string_view text, int64_t base);
std::optional<double> parse_float(std::string_view text);

// The worth of a digit in any base up to 36, or 36 for what is none.
int digit_value(char digit);
// The base that a leading `0x`, `0o` or `0b` announces, or else 10.
int announced_base(std::string_view text);

}  // namespace lathe::jinja
