#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lathe::utf8 {

// The length of the well-formed character at the start of `text`, or 0 if there is none.
size_t character_length(std::string_view text);

// How many bytes at the end of `text` begin a character that further bytes could complete.
size_t unfinished_suffix(std::string_view text);

// Replaces each ill-formed sequence with U+FFFD, as Python's `errors="replace"` does.
std::string repair(std::string_view text);

// As `repair`, and also replaces the control characters that could drive a terminal.
std::string printable(std::string_view text);

}  // namespace lathe::utf8
