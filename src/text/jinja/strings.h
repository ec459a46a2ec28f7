#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// Python's string algorithms, each in linear time. A negative `limit` means none.
namespace lathe::jinja {

enum class Ends { kLeft, kRight, kBoth };

// Byte offsets, or `npos`.
size_t find_bytes(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last_bytes(std::string_view text, std::string_view part);

// `characters` and `separator` are none for white space.
Text strip(const Text& text, const Value& characters, Ends ends);
List split(const Text& text, const Value& separator, int64_t limit);
List split_from_right(const Text& text, const Value& separator, int64_t limit);
List split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t limit);
Text repeat(const Text& text, int64_t times);
Text escape_html(const Text& text);

}  // namespace lathe::jinja
