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

FreeText::FreeText(std::vector<std::string> markers, uint32_t token_budget)
    : token_budget_(token_budget),
      dfa_(bytes_avoiding(std::move(markers))),
      open_(dfa_.open_to(plain_characters() & all_bytes())) {}

bool FreeText::is_free_text(const Frame& frame) const {
  return frame.load<State>().tokens < token_budget_;
}

void FreeText::move_to(Frame& frame, uint32_t matched) const {
  frame.store(State{matched, frame.load<State>().tokens, token_budget_ != kUnbounded ? 1U : 0U});
}

void FreeText::end_token(Frame& frame) const {
  if (token_budget_ == kUnbounded || !is_free_text(frame)) return;
  const auto state = frame.load<State>();
  frame.store(State{state.matched, state.tokens + state.begun, 1});
}

std::optional<uint32_t> FreeText::plain_room(const Frame& frame) const {
  const bool open = is_free_text(frame) && open_[frame.load<State>().matched];
  return open ? std::optional(kUnbounded) : std::nullopt;
}

void FreeText::blur(Frame& frame, uint32_t /*horizon*/) const {
  if (token_budget_ == kUnbounded || !is_free_text(frame)) return;
  frame.store(State{frame.load<State>().matched, 0, 1});
}

TextWithout::TextWithout(std::vector<std::string> markers, uint32_t token_budget)
    : FreeText(std::move(markers), token_budget) {
  for (const Dfa::State& state : dfa().states) steps += state.edges.size();
}

void TextWithout::expand(const Frame& /*frame*/, Moves& moves) const {
  moves.reads = true;
  moves.ends = true;
}

bool TextWithout::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  const std::optional<uint32_t> next = dfa().next(frame.load<State>().matched, byte);
  if (!next || !is_free_text(frame)) return false;
  move_to(frame, *next);
  return true;
}

TextThrough::TextThrough(std::string marker, uint32_t token_budget)
    : FreeText({marker}, token_budget), marker_(std::move(marker)) {}

void TextThrough::expand(const Frame& frame, Moves& moves) const {
  moves.ends = frame.load<State>().matched == marker_.size();
  moves.reads = !moves.ends;
}

bool TextThrough::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  const uint32_t matched = frame.load<State>().matched;
  if (!is_free_text(frame) && byte != static_cast<uint8_t>(marker_[matched])) return false;
  move_to(frame, dfa().next(matched, byte).value_or(marker_.size()));
  return true;
}

}  // namespace lathe::grammar
