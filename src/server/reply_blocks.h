#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "chat/chat_engine.h"
#include "server/http.h"
#include "server/relay.h"
#include "server/service.h"
#include "text/reply/reply_parser.h"

namespace lathe::server {

// A run of reasoning or of answer, or one tool call.
struct ReplyBlock {
  enum class Kind { kReasoning, kAnswer, kCall };

  Kind kind = Kind::kAnswer;
  std::string id;    // unique; each API puts its own prefix in front
  std::string text;  // so far; of a call, the JSON of its arguments
  std::string name;  // of a call's tool
  size_t call_index = 0;
};

enum class ReplyEnd { kEndToken, kStopString, kLimit, kCalls };

struct ReplyOutcome {
  ReplyEnd end = ReplyEnd::kEndToken;
  Finished finished;
  size_t reasoning_tokens = 0;
};

// Turns the events of one reply into blocks, of which an API's subclass hears one after another. In
// a stream, that sends something for each token that adds to a block.
class ReplySink : public EventSink {
 public:
  // Call before the first event.
  void parse_with(ReplyParser parser) { parser_ = std::move(parser); }
  bool on_generated(size_t index, const Generated& generated) override;
  void on_finished(size_t index, const Finished& finished) override;
  const ReplyOutcome& outcome() const { return outcome_; }

 protected:
  // Appends an empty text to the open block. If there is none yet, it first opens one of this kind.
  void append_nothing(ReplyBlock::Kind kind);

 private:
  virtual void open(const ReplyBlock& /*block*/) {}
  virtual void append(const ReplyBlock& block, const std::string& text) = 0;
  // A block is not whole if the reply was cut off in it.
  virtual void close(const ReplyBlock& /*block*/, bool /*is_whole*/) {}

  void deliver(const ReplyPiece& piece);
  void begin_block(ReplyBlock::Kind kind, const std::string& name);

  ReplyParser parser_;
  std::optional<ReplyBlock> block_;
  size_t calls_ = 0;
  ReplyOutcome outcome_;
};

// As `relay`, for an API whose requests have one reply.
ReplyOutcome relay_blocks(Generation generation, ReplyParser parser, ReplySink& sink,
                          const Service& service, Exchange& exchange);

}  // namespace lathe::server
