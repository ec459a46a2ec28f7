#pragma once

#include <string>
#include <utility>
#include <vector>

#include "text/grammar/node.h"
#include "text/grammar/word_list.h"

namespace lathe::grammar {

// Any one of these texts.
class Literals : public Node {
 public:
  explicit Literals(std::vector<std::string> texts) : texts_(std::move(texts)) {}

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  uint32_t least_nesting() const override { return texts_.size() == 0 ? kNever : 0; }

 private:
  WordList texts_;
};

struct Choice : Node {
  void expand(const Frame& /*frame*/, Moves& moves) const override { moves.starts = parts; }
  uint32_t least_nesting() const override;

  std::vector<const Node*> parts;
};

struct Sequence : Node {
  void expand(const Frame& frame, Moves& moves) const override;
  uint32_t least_nesting() const override;

  std::vector<const Node*> parts;
};

// A number of texts of its one part.
struct Repetition : Node {
  void expand(const Frame& frame, Moves& moves) const override;
  uint32_t least_nesting() const override { return repeats.min == 0 ? 0 : parts.front()->nesting; }

  std::vector<const Node*> parts;
  Counts repeats;
};

class Whitespace : public Node {
 public:
  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
};

constexpr bool is_json_space(uint8_t byte) {
  return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

// Leaves room for a line break and an indent of four, but not for a reply that is all spaces.
constexpr bool add_space(uint32_t& spaces, uint32_t depth) { return ++spaces <= 8 + 4 * depth; }

}  // namespace lathe::grammar
