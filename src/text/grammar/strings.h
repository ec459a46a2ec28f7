#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/dfa.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

// Follows the inside of a string byte by byte: its UTF-8, its escapes, its pattern and its length.
class StringReader {
 public:
  enum class Escapes {
    kNone,
    kShort,  // such as \n, so that a text has only one spelling
    kAll,    // also \/ and \uXXXX; only for a string without a pattern
  };

  struct Cursor {
    uint32_t state = 0;  // of the pattern
    uint32_t count = 0;  // of characters
    uint32_t stage = 0;  // within a character
    uint32_t code = 0;   // its bits so far, while they matter to the pattern
  };

  StringReader(const Dfa& pattern, Counts length, Escapes escapes, Budget& budget);

  bool is_quoted() const { return escapes_ != Escapes::kNone; }
  bool is_satisfiable() const { return length_.min <= length_.max && can_finish(0, 0); }
  bool can_end(const Cursor& cursor) const;
  uint32_t label(const Cursor& cursor) const { return dfa_.states[cursor.state].label; }
  // Whether it takes at least so many spellings.
  bool has_texts(uint32_t count, Budget& budget) const;
  bool step(Cursor& cursor, uint8_t byte) const;
  std::optional<uint32_t> plain_room(const Cursor& cursor) const;
  void blur(Cursor& cursor, uint32_t horizon) const;

 private:
  bool can_finish(uint32_t state, uint32_t count) const;
  bool start_character(Cursor& cursor, uint8_t byte) const;
  bool continue_character(Cursor& cursor, uint8_t byte) const;
  bool escape(Cursor& cursor, uint8_t byte) const;
  bool narrow(Cursor& cursor, char32_t code, uint32_t bytes_left) const;

  Dfa dfa_;
  Counts length_;
  Escapes escapes_;
  std::vector<uint32_t> shortest_;  // empty if a text of any length will do
  std::vector<bool> open_;
  std::vector<uint32_t> alike_;  // to a short token; empty if the pattern has few states anyway
};

// A JSON string with its quotes, or a bare one.
class StringValue : public Node {
 public:
  explicit StringValue(StringReader reader) : reader_(std::move(reader)) {}

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  uint32_t least_nesting() const override { return reader_.is_satisfiable() ? 0 : kNever; }
  std::optional<uint32_t> plain_room(const Frame& frame) const override;
  void blur(Frame& frame, uint32_t horizon) const override;

 private:
  struct State {
    uint32_t quotes = 0;
    StringReader::Cursor cursor{};
  };

  bool is_inside(const State& state) const { return state.quotes == 1 || !reader_.is_quoted(); }

  StringReader reader_;
};

}  // namespace lathe::grammar
