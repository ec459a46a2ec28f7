#pragma once

#include <cstddef>
#include <string>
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
};

}  // namespace lathe
