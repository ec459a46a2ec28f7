#pragma once

#include <string>
#include <string_view>

#include "engine/engine.h"
#include "text/reply/reply_parser.h"

// Replies go to standard output, and notes to standard error.
namespace lathe::cli {

struct Reply {
  std::string text;
  Finished finished;
};

// A reply that is data keeps its lines, and any reasoning before it goes to standard error.
enum class ReplyKind { kProse, kData };

// Shows the reply as it comes. Ctrl-C stops it.
Reply stream_reply(Generation& generation, ReplyParser& parser, ReplyKind kind);

void note(std::string_view text);
void note_speed(const Finished& finished, size_t context_size);

}  // namespace lathe::cli
