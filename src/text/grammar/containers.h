#pragma once

#include <map>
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

// Takes its members in any order, and none twice.
class ObjectValue : public Node {
 public:
  struct Member {
    const Node* value = nullptr;
    bool required = false;
  };

  // `members` go by the JSON of their names, less the opening quote. `others`, if not null, is the
  // value of any further name that `key_reader` takes.
  ObjectValue(const std::map<std::string, Member>& members, const Node* others,
              std::shared_ptr<const StringReader> key_reader);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  uint32_t least_nesting() const override;
  std::optional<uint32_t> plain_room(const Frame& frame) const override;

 private:
  enum class Phase : uint32_t {
    kStart,
    kOpened,
    kKey,
    kAfterKey,
    kAfterColon,
    kAfterValue,
    kAfterComma,
    kClosed,
  };
  struct State {
    Phase phase = Phase::kStart;
    uint32_t seen = 0;      // a set in the `KeyStore`: members by index, then the other keys
    uint32_t required = 0;  // how many of those are required
    uint32_t early = 0;     // other keys that came while a required one was missing
    uint32_t member = 0;    // whose value comes next
    uint32_t spaces = 0;
    WordList::Match name{};  // the key so far, as a member's name
    uint32_t key = 0;        // and as any other
    StringReader::Cursor cursor{};

    State in(Phase next) const { return {next, seen, required, early}; }
  };
  // In place of a `key`, when only a member's name will do.
  static constexpr uint32_t kNoOtherKey = UINT32_MAX - 1;

  bool punctuate(State& state, uint8_t byte, uint32_t depth, const KeyStore& keys) const;
  bool can_name(const State& state, uint32_t depth, const KeyStore& keys) const;
  bool read_key(State& state, uint8_t byte, uint32_t depth, KeyStore& keys) const;
  void end_key(State& state, uint32_t member, uint32_t id, KeyStore& keys) const;

  WordList names_;
  std::vector<Member> members_;  // in the order of `names_`, and then one for the others
  uint32_t required_ = 0;
  std::shared_ptr<const StringReader> key_reader_;
};

}  // namespace lathe::grammar
