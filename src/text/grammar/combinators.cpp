#include "text/grammar/combinators.h"

#include <algorithm>

namespace lathe::grammar {
namespace {

constexpr uint32_t kMaxWhitespace = 8;

}  // namespace

void Literals::expand(const Frame& frame, Moves& moves) const {
  const auto match = frame.load<WordList::Match>();
  moves.reads = texts_.can_grow(match);
  moves.ends = texts_.is_whole(match);
}

bool Literals::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  const WordList::Match match = texts_.narrow(frame.load<WordList::Match>(), byte);
  frame.store(match);
  return !texts_.is_empty(match);
}

uint32_t Choice::least_nesting() const {
  uint32_t least = kNever;
  for (const Node* part : parts) least = std::min(least, part->nesting);
  return least;
}

void Sequence::expand(const Frame& frame, Moves& moves) const {
  const auto index = frame.load<uint32_t>();
  moves.ends = parts.empty();
  if (index < parts.size()) moves.starts = {parts[index]};
  if (index + 1 < parts.size()) moves.resume = frame.with(index + 1);
}

uint32_t Sequence::least_nesting() const {
  uint32_t deepest = 0;
  for (const Node* part : parts) deepest = std::max(deepest, part->nesting);
  return deepest;
}

void Repetition::expand(const Frame& frame, Moves& moves) const {
  const auto count = frame.load<uint32_t>();
  moves.ends = count >= repeats.min;
  if (count == repeats.max) return;
  moves.starts = parts;
  // The last text ends the node, so a rule that ends in itself does not pile up frames.
  if (count + 1 == repeats.max) return;
  moves.resume = frame.with(repeats.max == kUnbounded && moves.ends ? count : count + 1);
}

void Whitespace::expand(const Frame& frame, Moves& moves) const {
  moves.reads = frame.load<uint32_t>() < kMaxWhitespace;
  moves.ends = true;
}

bool Whitespace::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  frame.store(frame.load<uint32_t>() + 1);
  return is_json_space(byte);
}

}  // namespace lathe::grammar
