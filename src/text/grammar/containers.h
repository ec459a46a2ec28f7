#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/node.h"
#include "text/grammar/strings.h"
#include "text/grammar/word_list.h"

namespace lathe::grammar {

class ArrayValue : public Node {
 public:
  // The last of `items` stands for all further ones.
  ArrayValue(std::vector<const Node*> items, Counts size) : items_(std::move(items)), size_(size) {}

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  uint32_t least_nesting() const override;

 private:
  enum class Phase : uint32_t { kStart, kOpened, kAfterItem, kAfterComma, kClosed };
  struct State {
    Phase phase = Phase::kStart;
    uint32_t count = 0;
    uint32_t spaces = 0;
  };

  const Node* item(size_t index) const;

  std::vector<const Node*> items_;
  Counts size_;
};

// Values under keys, none of which comes twice.
class KeyedValues : public Node {
 public:
  struct Member {
    std::string key;  // as it is written, with whatever closes it
    const Node* value = nullptr;
    bool required = false;
    const Node* early_value = nullptr;  // if not null, for while a required member is missing
  };
  struct Members {
    std::vector<Member> declared;
    bool in_order = false;
    Counts size{};
    // For any further key that `key_reader` takes up to `key_end`, by the label of that key.
    std::vector<Member> others{};
    std::shared_ptr<const StringReader> key_reader{};
    char key_end = '"';
    bool keys_may_run_out = false;  // if so, `key_reader` takes no declared key
    bool keys_suffice = true;       // for the least size
  };

  explicit KeyedValues(Members members);

  uint32_t least_nesting() const override;
  std::optional<uint32_t> plain_room(const Frame& frame) const override;

 protected:
  enum class Phase : uint32_t {
    kStart,
    kOpened,
    kKey,
    kAfterKey,
    kAfterLastKey,
    kAfterColon,
    kAfterValue,
    kAfterLastValue,
    kAfterComma,
    kClosed,
  };
  struct State {
    Phase phase = Phase::kStart;
    uint32_t seen = 0;      // a set in the `KeyStore`: members by index, then the other keys
    uint32_t required = 0;  // how many of those are required
    uint32_t early = 0;     // other keys that came while a required one was missing
    uint32_t passed = 0;    // members that are declared too early to come now
    uint32_t count = 0;     // of all members so far
    uint32_t member = 0;    // whose value comes next
    uint32_t spaces = 0;
    WordList::Match name{};  // the key so far, as a member's name
    uint32_t key = 0;        // and as any other
    StringReader::Cursor cursor{};

    State in(Phase next) const { return {next, seen, required, early, passed, count}; }
  };

  bool has_required(const State& state) const { return state.required == required_; }
  bool is_complete(const State& state) const {
    return has_required(state) && state.count >= size_.min;
  }
  bool takes_any_member(uint32_t depth) const;
  const Node* value_at(const State& state) const;
  State before_key(const State& state, uint32_t depth) const;
  // Whether the key so far can become one that is still taken.
  bool can_name(const State& state, uint32_t depth, const KeyStore& keys) const;
  // Leaves the state in `kAfterKey` once the key is whole.
  bool read_key(State& state, uint8_t byte, uint32_t depth, KeyStore& keys) const;

 private:
  struct Slot {
    const Node* value = nullptr;
    const Node* early_value = nullptr;
    bool required = false;
    uint32_t place = 0;  // among the declared members
    uint32_t required_before = 0;
  };
  // In place of a `key`, when only a member's name will do.
  static constexpr uint32_t kNoOtherKey = UINT32_MAX - 1;

  bool has_room(const State& state) const {
    return state.count + required_ - state.required < size_.max;
  }
  // That of the deepest value that a further key may have.
  uint32_t others_nesting() const;
  bool leaves_enough(const State& state, const Slot& slot, uint32_t depth) const;
  bool has_new_key(uint32_t seen, uint32_t key, StringReader::Cursor cursor,
                   const KeyStore& keys) const;
  void end_key(State& state, uint32_t member, uint32_t id, KeyStore& keys) const;

  WordList names_;
  std::vector<Slot> slots_;  // in the order of `names_`, and then those for the others
  uint32_t required_ = 0;
  bool in_order_;
  std::shared_ptr<const StringReader> key_reader_;
  uint8_t key_end_;
  Counts size_;
  bool keys_may_run_out_;
  bool keys_suffice_;
};

// Its members' keys are the JSON of their names, less the opening quote.
class ObjectValue : public KeyedValues {
 public:
  using KeyedValues::KeyedValues;

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;

 protected:
  bool punctuate(State& state, uint8_t byte, uint32_t depth, const KeyStore& keys) const;
};

// No quote opens its members' keys, and they end with their colon.
class BareKeyObject : public ObjectValue {
 public:
  using ObjectValue::ObjectValue;

  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
};

// Each member is `key_open`, its key and its value, which includes the tags around it.
//
// Until a tag is whole it may be part of the string before it, so a mask cannot keep a model from
// beginning one of several tokens that may not come. Given `reopening`, such a tag is taken and
// then undone: a key that was opened when none is left is no key, and arguments that were closed
// too soon are opened again.
class TaggedArguments : public KeyedValues {
 public:
  TaggedArguments(Members members, const Node* key_open, const Node* reopening)
      : KeyedValues(std::move(members)), key_open_(key_open), reopening_(reopening) {}

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;

 private:
  const Node* key_open_;
  const Node* reopening_;  // may be null
};

}  // namespace lathe::grammar
