#pragma once

#include <string>
#include <vector>

#include "text/grammar/dfa.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

// Any bytes in which no marker occurs.
class TextWithout : public Node {
 public:
  explicit TextWithout(std::vector<std::string> markers);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  bool is_free_text(const Frame& /*frame*/) const override { return true; }
  std::optional<uint32_t> plain_room(const Frame& frame) const override;

 private:
  Dfa dfa_;
  std::vector<bool> open_;
};

// Any bytes up to and including the first marker.
class TextThrough : public Node {
 public:
  TextThrough(std::string marker, uint32_t token_budget);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
  bool is_free_text(const Frame& frame) const override;
  void end_token(Frame& frame) const override;
  std::optional<uint32_t> plain_room(const Frame& frame) const override;
  void blur(Frame& frame, uint32_t horizon) const override;

 private:
  struct State {
    uint32_t matched = 0;  // bytes of the marker
    uint32_t tokens = 0;
    uint32_t begun = 0;  // a token that only leads up to the text does not count
  };

  std::string marker_;
  uint32_t token_budget_;
  Dfa dfa_;
  std::vector<bool> open_;
};

}  // namespace lathe::grammar
