#include "text/reply/reply_parser.h"

namespace lathe {

std::vector<ReplyPiece> ReplyParser::add(std::string_view text) {
  if (text.empty()) return {};
  return {{ReplyPiece::Kind::kAnswer, std::string(text)}};
}

std::vector<ReplyPiece> ReplyParser::finish() { return {}; }

}  // namespace lathe
