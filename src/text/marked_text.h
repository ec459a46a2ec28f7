#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace lathe {

// A rendered prompt that remembers which bytes came from the request. No special token is
// recognised if any of its bytes did.
struct MarkedText {
  struct Span {
    size_t begin;
    size_t end;
    bool operator==(const Span&) const = default;
  };

  std::string text;
  std::vector<Span> from_request;  // ascending, apart and not empty

  void append(std::string_view bytes, bool is_from_request) {
    const size_t begin = text.size();
    text += bytes;
    if (!is_from_request || bytes.empty()) return;
    if (from_request.empty() || from_request.back().end != begin)
      from_request.push_back({begin, 0});
    from_request.back().end = text.size();
  }
};

}  // namespace lathe
