#include "text/reply/scanning.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/json.h"

namespace lathe::reply {

void emit(Pieces& pieces, ReplyPiece::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (!pieces.empty() && pieces.back().kind == kind && kind != ReplyPiece::Kind::kCallName) {
    pieces.back().text += text;
  } else {
    pieces.push_back({kind, std::string(text)});
  }
}

std::string escaped_for_json(std::string_view text) {
  const std::string quoted = dump_json(text);
  return quoted.substr(1, quoted.size() - 2);
}

size_t possible_start(std::string_view text, std::string_view marker) {
  if (const size_t whole = text.find(marker); whole != std::string_view::npos) return whole;
  size_t start = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(start))) ++start;
  return start;
}

Found take_through(std::string_view& text, std::initializer_list<std::string_view> markers) {
  const Found found = find_marker(text, markers);
  text.remove_prefix(found.before.size() + found.marker.size());
  return found;
}

std::string_view JsonExtent::take(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && !ended_) {
    const char c = text[size++];
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
      ended_ = !begun();
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{' || c == '[') {
      ++depth_;
    } else if (c == '}' || c == ']') {
      ended_ = --depth_ == 0;
    }
  }
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(size);
  return taken;
}

}  // namespace lathe::reply
