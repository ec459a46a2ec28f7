#pragma once

#include <string>
#include <vector>

#include "text/grammar/dfa.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

// Bytes that are watched for markers, and are free until they have taken a budget of tokens.
class FreeText : public Node {
 public:
  FreeText(std::vector<std::string> markers, uint32_t token_budget);

  bool is_free_text(const Frame& frame) const override;
  void end_token(Frame& frame) const override;
  std::optional<uint32_t> plain_room(const Frame& frame) const override;
  void blur(Frame& frame, uint32_t horizon) const override;

 protected:
  struct State {
    uint32_t matched = 0;  // a state of `dfa()`; with one marker, how many of its bytes
    uint32_t tokens = 0;
    uint32_t begun = 0;  // a token that only leads up to the text does not count
  };

  const Dfa& dfa() const { return dfa_; }
  void move_to(Frame& frame, uint32_t matched) const;

 private:
  uint32_t token_budget_;
  Dfa dfa_;
  std::vector<bool> open_;
};

// Any bytes in which no marker occurs.
class TextWithout : public FreeText {
 public:
  TextWithout(std::vector<std::string> markers, uint32_t token_budget);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;
};

// Any bytes up to and including the first marker.
class TextThrough : public FreeText {
 public:
  TextThrough(std::string marker, uint32_t token_budget);

  void expand(const Frame& frame, Moves& moves) const override;
  bool step(Frame& frame, uint8_t byte, KeyStore& keys) const override;

 private:
  std::string marker_;
};

}  // namespace lathe::grammar
