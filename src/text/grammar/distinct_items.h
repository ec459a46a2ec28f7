#pragma once

#include <array>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

// An array of scalars, no two of which are equal. It must see the bytes of its items, so it runs
// their nodes itself.
class DistinctItems : public Node {
 public:
  // Nodes that call no others, one after another. A value has one spelling among all the kinds,
  // apart from the zeros that end a fraction.
  using Kind = std::vector<const Node*>;

  DistinctItems(std::vector<Kind> kinds, Counts size, Budget& budget);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  uint32_t least_nesting() const override { return is_satisfiable_ ? 1 : kNever; }
  std::optional<uint32_t> plain_room(const Frame& frame) const override;
  void blur(Frame& frame, uint32_t horizon) const override;

 private:
  enum class Phase : uint32_t { kStart, kOpened, kItem, kAfterItem, kAfterComma, kClosed };
  enum class Stage : uint32_t { kFirst, kWhole, kDecimals, kQuoted, kOther };
  struct Item {
    uint32_t kind = 0;
    uint32_t part = 0;
    std::array<uint32_t, 6> words{};  // of that part's frame
    Stage stage = Stage::kFirst;
    uint32_t text = 0;   // as a key in the `KeyStore`
    uint32_t value = 0;  // the same, less the point and zeros that end it
  };
  struct State {
    Phase phase = Phase::kStart;
    uint32_t count = 0;
    uint32_t seen = 0;  // a set of values
    uint32_t spaces = 0;
    uint32_t is_new = 0;  // no earlier item is longer than this one and starts with it
    Item item{};
    uint32_t has_used_up = 0;  // some beginning of a string may have no new value left

    State in(Phase next) const { return {next, count, seen, 0, 0, {}, has_used_up}; }
  };

  Frame frame_of(const Item& item) const;
  Moves moves_of(const Item& item) const;
  bool is_whole(const Item& item) const;
  // The item itself, and at each later part that may begin here.
  std::vector<Item> readings(Item item) const;
  // These leave its text and value to `note`.
  bool read(Item& item, uint8_t byte, KeyStore& keys) const;
  static void note(Item& item, uint8_t byte, uint32_t text);

  // Whether these beginnings, which have one length, lead to so many values.
  bool has_values(std::vector<Item> level, uint32_t count, Budget& budget) const;
  uint32_t count_new_values(const Item& begun, uint32_t seen, uint32_t enough,
                            KeyStore& keys) const;
  // Whether the item can become a value that is not among those seen.
  bool has_new_value(const Item& begun, uint32_t seen, KeyStore& keys) const;
  bool can_only_close(const Item& item, KeyStore& keys) const;
  // Whether no earlier item keeps this one from going on.
  static bool is_unhindered(const State& state);
  bool punctuate(State& state, uint8_t byte, uint32_t depth, KeyStore& keys) const;

  std::vector<Kind> kinds_;
  Counts size_;
  bool is_satisfiable_;
};

}  // namespace lathe::grammar
