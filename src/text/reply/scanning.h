#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/strings.h"
#include "text/reply/reply_parser.h"

// What the readers of a text that is still arriving have in common.
namespace lathe::reply {

// Adds to the last piece where that means the same, and adds no empty one.
void emit(Pieces& pieces, ReplyPiece::Kind kind, std::string_view text);

// As the inside of a string.
std::string escaped_for_json(std::string_view text);

// Where the marker begins, or may prove to begin once more has arrived; the size if nowhere.
size_t possible_start(std::string_view text, std::string_view marker);

struct Found {
  std::string_view before;  // certainly holds no marker
  std::string_view marker;  // follows it; empty if none is whole yet
};

template <class Markers = std::initializer_list<std::string_view>>
Found find_marker(std::string_view text, const Markers& markers) {
  Found found{text, {}};
  for (const std::string_view marker : markers) {
    const size_t start = possible_start(text, marker);
    if (start >= found.before.size()) continue;
    found = {text.substr(0, start), text.size() - start >= marker.size() ? marker : ""};
  }
  return found;
}

// As `find_marker`, and removes both parts from `text`.
Found take_through(std::string_view& text, std::initializer_list<std::string_view> markers);

// Finds the end of a JSON object, array or string.
class JsonExtent {
 public:
  // Removes the value's next bytes from `text`, which at first must start with its bracket or
  // quote.
  std::string_view take(std::string_view& text);
  bool begun() const { return depth_ > 0 || in_string_; }
  bool ended() const { return ended_; }

 private:
  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool ended_ = false;
};

}  // namespace lathe::reply
