#pragma once

#include <string>
#include <string_view>

#include "base/utf8.h"

namespace lathe {

// Text from a file or a request, short and safe enough for a message.
inline std::string bare_excerpt(std::string_view text) {
  constexpr size_t kLongest = 80;
  return utf8::printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

inline std::string excerpt(std::string_view text) { return '"' + bare_excerpt(text) + '"'; }

}  // namespace lathe
