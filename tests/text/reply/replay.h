#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"
#include "support/support.h"
#include "text/reply/scanning.h"
#include "text/reply/syntax.h"

namespace lathe::reply {

inline Tool tool_of(std::string name, std::string_view schema) {
  return {std::move(name), std::make_shared<const Json>(parse_json(schema, "a schema")),
          Pattern::Strictness::kStrict};
}

// The pieces of a reply that arrives in these parts, joined by kind.
inline Pieces replay(ReplyParser parser, const std::vector<std::string_view>& parts) {
  Pieces joined;
  const auto join = [&](const Pieces& pieces) {
    for (const ReplyPiece& piece : pieces) {
      EXPECT_TRUE(!piece.text.empty() && utf8::repair(piece.text) == piece.text) << piece.text;
      emit(joined, piece.kind, piece.text);
    }
  };
  for (const std::string_view part : parts) join(parser.add(part));
  join(parser.finish());
  return joined;
}

// As "R:reasoning|A:answer|N:name|G:arguments".
inline std::string outline(const Pieces& pieces) {
  std::string text;
  for (const ReplyPiece& piece : pieces) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : "|", "RANG"[static_cast<int>(piece.kind)],
                        piece.text);
  }
  return text;
}

inline std::vector<std::string_view> bytes_of(std::string_view text) {
  std::vector<std::string_view> bytes;
  for (size_t at = 0; at < text.size(); ++at) bytes.push_back(text.substr(at, 1));
  return bytes;
}

}  // namespace lathe::reply
