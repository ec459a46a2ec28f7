#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace lathe {

struct ReplyPiece {
  enum class Kind {
    kReasoning,
    kAnswer,
    kCallName,       // starts the next tool call, and is the whole name
    kCallArguments,  // part of the JSON object of the call that was started last
  };

  Kind kind;
  std::string text;  // valid UTF-8, and not empty
  bool operator==(const ReplyPiece&) const = default;
};

// Splits a reply into reasoning, answer and tool calls as it arrives. Joined by kind, the pieces
// are the same however the text was cut. By default, everything is answer.
class ReplyParser {
 public:
  std::vector<ReplyPiece> add(std::string_view text);
  // Gives what was held back as the possible start of a marker.
  std::vector<ReplyPiece> finish();
};

}  // namespace lathe
