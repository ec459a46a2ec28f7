#include "server/reply_blocks.h"

#include <nlohmann/json.hpp>

#include "server/body.h"
#include "server/fields.h"

namespace lathe::server {

bool ReplySink::on_generated(size_t /*index*/, const Generated& generated) {
  const std::vector<ReplyPiece> pieces = parser_.add(generated.text);
  for (const ReplyPiece& piece : pieces) deliver(piece);
  if (block_ && block_->kind == ReplyBlock::Kind::kReasoning) ++outcome_.reasoning_tokens;
  return !pieces.empty();
}

void ReplySink::on_finished(size_t /*index*/, const Finished& finished) {
  for (const ReplyPiece& piece : parser_.finish()) deliver(piece);
  const FinishReason reason = finished.reason;
  const bool at_limit = reason == FinishReason::kMaxTokens || reason == FinishReason::kContextFull;
  const bool in_call = block_ && block_->kind == ReplyBlock::Kind::kCall;
  const bool is_whole = in_call ? parse_object(block_->text).has_value() : !at_limit;
  if (block_) close(*block_, is_whole);

  outcome_.finished = finished;
  if (at_limit) {
    outcome_.end = ReplyEnd::kLimit;
  } else if (calls_ > 0 && is_whole) {
    outcome_.end = ReplyEnd::kCalls;
  } else if (reason == FinishReason::kStopString) {
    outcome_.end = ReplyEnd::kStopString;
  }
}

void ReplySink::append_nothing(ReplyBlock::Kind kind) {
  if (!block_) begin_block(kind, {});
  append(block_.value(), {});
}

void ReplySink::deliver(const ReplyPiece& piece) {
  using Kind = ReplyBlock::Kind;
  if (piece.kind == ReplyPiece::Kind::kCallName) return begin_block(Kind::kCall, piece.text);
  if (piece.kind != ReplyPiece::Kind::kCallArguments) {
    const Kind kind = piece.kind == ReplyPiece::Kind::kAnswer ? Kind::kAnswer : Kind::kReasoning;
    if (!block_ || block_->kind != kind) begin_block(kind, {});
  }
  block_.value().text += piece.text;
  append(*block_, piece.text);
}

void ReplySink::begin_block(ReplyBlock::Kind kind, const std::string& name) {
  if (block_) close(*block_, true);
  block_ = ReplyBlock{kind, random_id(), {}, name, calls_};
  calls_ += kind == ReplyBlock::Kind::kCall ? 1 : 0;
  open(*block_);
}

ReplyOutcome relay_blocks(Generation generation, ReplyParser parser, ReplySink& sink,
                          const Service& service, Exchange& exchange) {
  std::vector<Generation> generations;
  generations.push_back(std::move(generation));
  sink.parse_with(std::move(parser));
  relay(std::move(generations), exchange, service.options.heartbeat, sink);
  return sink.outcome();
}

}  // namespace lathe::server
