#include "text/grammar/free_text.h"

#include <utility>

namespace lathe::grammar {
namespace {

// These automata take each byte as a character.
CharSet all_bytes() { return {{0, 0xFF}}; }

Dfa bytes_avoiding(std::vector<std::string> markers) {
  std::erase(markers, "");
  std::vector<std::u32string> widened;
  for (const std::string& marker : markers) {
    std::u32string& wide = widened.emplace_back();
    for (const char byte : marker) wide += static_cast<uint8_t>(byte);
  }
  return Dfa::avoiding(widened, all_bytes());
}

}  // namespace

TextWithout::TextWithout(std::vector<std::string> markers)
    : dfa_(bytes_avoiding(std::move(markers))),
      open_(dfa_.open_to(plain_characters() & all_bytes())) {
  for (const Dfa::State& state : dfa_.states) steps += state.edges.size();
}

void TextWithout::expand(const Frame& /*frame*/, Moves& moves) const {
  moves.reads = true;
  moves.ends = true;
}

bool TextWithout::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  const std::optional<uint32_t> next = dfa_.next(frame.load<uint32_t>(), byte);
  if (next) frame.store(*next);
  return next.has_value();
}

std::optional<uint32_t> TextWithout::plain_room(const Frame& frame) const {
  return open_[frame.load<uint32_t>()] ? std::optional(kUnbounded) : std::nullopt;
}

TextThrough::TextThrough(std::string marker, uint32_t token_budget)
    : marker_(std::move(marker)),
      token_budget_(token_budget),
      dfa_(bytes_avoiding({marker_})),
      open_(dfa_.open_to(plain_characters() & all_bytes())) {}

void TextThrough::expand(const Frame& frame, Moves& moves) const {
  moves.ends = frame.load<State>().matched == marker_.size();
  moves.reads = !moves.ends;
}

bool TextThrough::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  auto state = frame.load<State>();
  if (!is_free_text(frame) && byte != static_cast<uint8_t>(marker_[state.matched])) return false;
  state.matched = dfa_.next(state.matched, byte).value_or(marker_.size());
  state.begun = 1;
  frame.store(state);
  return true;
}

bool TextThrough::is_free_text(const Frame& frame) const {
  return frame.load<State>().tokens < token_budget_;
}

void TextThrough::end_token(Frame& frame) const {
  auto state = frame.load<State>();
  if (token_budget_ != kUnbounded && is_free_text(frame)) state.tokens += state.begun;
  state.begun = 1;
  frame.store(state);
}

std::optional<uint32_t> TextThrough::plain_room(const Frame& frame) const {
  const bool open = is_free_text(frame) && open_[frame.load<State>().matched];
  return open ? std::optional(kUnbounded) : std::nullopt;
}

void TextThrough::blur(Frame& frame, uint32_t /*horizon*/) const {
  if (is_free_text(frame)) frame.store(State{frame.load<State>().matched, 0, 1});
}

}  // namespace lathe::grammar
