#include "text/grammar/strings.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/strings.h"

namespace lathe::grammar {
namespace {

enum Stage : uint32_t {
  kBetween,
  // Bytes of UTF-8 that are still to come, of a character that the pattern has already taken.
  kTail1,
  kTail2,
  kTail3,
  // The same, when the pattern's next state depends on them.
  kUndecided1,
  kUndecided2,
  kUndecided3,
  kEscape,
  // Digits of \uXXXX that are still to come. A high surrogate must be followed by a low one.
  kHex4,
  kHex3,
  kHex2,
  kHex1,
  kAfterD,
  kHigh2,
  kHigh1,
  kLowBackslash,
  kLowU,
  kLowD,
  kLowSecond,
};

struct HexRule {
  Stage from;
  std::string_view bytes;
  Stage to;
};

constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";
constexpr std::array<HexRule, 13> kHexRules = {{
    {kHex4, "dD", kAfterD},
    {kHex4, kHexDigits, kHex3},
    {kHex3, kHexDigits, kHex2},
    {kHex2, kHexDigits, kHex1},
    {kHex1, kHexDigits, kBetween},
    {kAfterD, "01234567", kHex2},
    {kAfterD, "89abAB", kHigh2},
    {kHigh2, kHexDigits, kHigh1},
    {kHigh1, kHexDigits, kLowBackslash},
    {kLowBackslash, "\\", kLowU},
    {kLowU, "u", kLowD},
    {kLowD, "dD", kLowSecond},
    {kLowSecond, "cdefCDEF", kHex2},
}};

constexpr std::string_view kEscapeLetters = "\"\\bfnrt";
constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t";

// A count that is past the least length, and too far from the greatest for one token to matter.
constexpr uint32_t kFarFromBounds = UINT32_MAX;

// Below these, a character with so many bytes to come would be an overlong form.
constexpr std::array<char32_t, 4> kLeastCode = {0, 0x80, 0x800, 0x10000};

Dfa writable_with(StringReader::Escapes escapes) {
  if (escapes != StringReader::Escapes::kShort) return Dfa::over(all_characters());
  return Dfa::over((all_characters() & ~CharSet{{0, 0x1F}}) | CharSet::of(kEscaped));
}

bool follow_hex(StringReader::Cursor& cursor, uint8_t byte) {
  for (const HexRule& rule : kHexRules) {
    if (rule.from != cursor.stage || !contains(rule.bytes, static_cast<char>(byte))) continue;
    cursor.stage = rule.to;
    return true;
  }
  return false;
}

}  // namespace

StringReader::StringReader(const Dfa& pattern, Counts length, Escapes escapes, Budget& budget)
    : dfa_(pattern.intersect(writable_with(escapes), budget)),
      length_(length),
      escapes_(escapes),
      // Without a limit, it is enough that a text can still be finished.
      open_((length.max == kUnbounded && length.min == 0 ? dfa_.beginnings() : dfa_)
                .open_to(plain_characters())) {
  if (!is_among(false, open_)) return;
  shortest_ = dfa_.shortest_texts(length.min, budget);
  if (dfa_.states.size() <= kShortToken) return;
  std::vector<uint32_t> kinds(dfa_.states.size());
  for (uint32_t state = 0; state < kinds.size(); ++state) {
    kinds[state] = (dfa_.states[state].accepts ? 1 : 0) | (open_[state] ? 2 : 0) |
                   (shortest_[state] == kUnbounded ? 4 : 0);
  }
  alike_ = dfa_.first_alike(std::move(kinds), kShortToken, budget);
}

bool StringReader::can_finish(uint32_t state, uint32_t count) const {
  const bool far = count == kFarFromBounds;
  if (!far && count > length_.max) return false;
  if (shortest_.empty()) return true;
  const size_t lacking = count < length_.min ? length_.min - count : 0;
  const uint32_t shortest = shortest_[lacking * dfa_.states.size() + state];
  return shortest != kUnbounded && (far || shortest <= length_.max - count);
}

bool StringReader::can_end(const Cursor& cursor) const {
  return cursor.stage == kBetween && cursor.count >= length_.min &&
         dfa_.states[cursor.state].accepts;
}

// Beginnings of one length lead to different texts.
bool StringReader::has_texts(uint32_t count, Budget& budget) const {
  std::vector<Cursor> level(is_satisfiable() ? 1 : 0);
  size_t ended = 0;
  while (ended + level.size() < count && !level.empty()) {
    for (const Cursor& cursor : std::exchange(level, {})) {
      budget.spend(256);
      if (can_end(cursor)) ++ended;
      for (uint32_t byte = 0; byte < 256; ++byte) {
        if (Cursor next = cursor; step(next, byte)) level.push_back(next);
      }
    }
  }
  return ended + level.size() >= count;
}

bool StringReader::step(Cursor& cursor, uint8_t byte) const {
  if (cursor.stage == kBetween) return start_character(cursor, byte);
  if (cursor.stage < kEscape) return continue_character(cursor, byte);
  return cursor.stage == kEscape ? escape(cursor, byte) : follow_hex(cursor, byte);
}

bool StringReader::start_character(Cursor& cursor, uint8_t byte) const {
  if (is_quoted() && byte == '\\') {
    cursor.stage = kEscape;
    return std::ranges::any_of(kEscaped, [&](char32_t character) {
      Cursor trial = cursor;
      return narrow(trial, character, 0);
    });
  }
  if (is_quoted() && (byte < 0x20 || byte == '"')) return false;
  if (byte < 0x80) return narrow(cursor, byte, 0);
  if (byte < 0xC2 || byte > 0xF4) return false;
  const uint32_t bytes_left = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
  return narrow(cursor, (byte & (0x3F >> bytes_left)) << (6 * bytes_left), bytes_left);
}

bool StringReader::continue_character(Cursor& cursor, uint8_t byte) const {
  if ((byte & 0xC0) != 0x80) return false;
  if (cursor.stage <= kTail3) {
    --cursor.stage;
    return true;
  }
  const uint32_t bytes_left = cursor.stage - kUndecided1;
  const char32_t code = cursor.code | (byte & 0x3F) << (6 * bytes_left);
  return code >= kLeastCode[bytes_left + 1] && narrow(cursor, code, bytes_left);
}

bool StringReader::escape(Cursor& cursor, uint8_t byte) const {
  const size_t letter = kEscapeLetters.find(static_cast<char>(byte));
  if (letter != std::string_view::npos) return narrow(cursor, kEscaped[letter], 0);
  // Without a pattern, one character is as good as another.
  if (escapes_ != Escapes::kAll || (byte != '/' && byte != 'u') || !narrow(cursor, '/', 0)) {
    return false;
  }
  if (byte == 'u') cursor.stage = kHex4;
  return true;
}

// The character has the high bits of `code`. It is taken as soon as its other bits cannot matter.
bool StringReader::narrow(Cursor& cursor, char32_t code, uint32_t bytes_left) const {
  const char32_t first = std::max(code, kLeastCode[bytes_left]);
  const char32_t last = code + (1U << (6 * bytes_left)) - 1;
  uint32_t count = cursor.count == kFarFromBounds ? kFarFromBounds : cursor.count + 1;
  if (length_.max == kUnbounded) count = std::min(count, length_.min);
  for (const Dfa::Edge& edge : dfa_.edges_within(cursor.state, first, last)) {
    if (!can_finish(edge.target, count)) continue;
    if (first == code && edge.first <= first && last <= edge.last) {
      cursor = {edge.target, count, kBetween + bytes_left, 0};
    } else {
      cursor = {cursor.state, cursor.count, kTail3 + bytes_left, code};
    }
    return true;
  }
  return false;
}

std::optional<uint32_t> StringReader::plain_room(const Cursor& cursor) const {
  if (cursor.stage != kBetween || !open_[cursor.state]) return std::nullopt;
  return cursor.count == kFarFromBounds ? kUnbounded : length_.max - cursor.count;
}

void StringReader::blur(Cursor& cursor, uint32_t horizon) const {
  if (cursor.count < length_.min) return;
  if (length_.max != kUnbounded && cursor.count != kFarFromBounds) {
    // No state is further from an accepting one than there are states.
    if (length_.max - cursor.count <= horizon + dfa_.states.size()) return;
    cursor.count = kFarFromBounds;
  }
  if (horizon <= kShortToken && !alike_.empty()) cursor.state = alike_[cursor.state];
}

void StringValue::expand(const Frame& frame, Moves& moves) const {
  const auto state = frame.load<State>();
  moves.reads = state.quotes < 2;
  moves.ends = reader_.is_quoted() ? state.quotes == 2 : reader_.can_end(state.cursor);
}

bool StringValue::step(Frame& frame, uint8_t byte, KeyStore& /*keys*/) const {
  auto state = frame.load<State>();
  if (reader_.is_quoted() && byte == '"' && (state.quotes == 0 || reader_.can_end(state.cursor))) {
    state = {state.quotes + 1};
  } else if (!is_inside(state) || !reader_.step(state.cursor, byte)) {
    return false;
  }
  frame.store(state);
  return true;
}

std::optional<uint32_t> StringValue::plain_room(const Frame& frame) const {
  const auto state = frame.load<State>();
  return is_inside(state) ? reader_.plain_room(state.cursor) : std::nullopt;
}

void StringValue::blur(Frame& frame, uint32_t horizon) const {
  auto state = frame.load<State>();
  reader_.blur(state.cursor, horizon);
  frame.store(state);
}

}  // namespace lathe::grammar
