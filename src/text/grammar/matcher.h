#pragma once

#include <unordered_map>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/token_index.h"

namespace lathe::grammar {

// Finds the tokens that may come next in one reply, and remembers them for each state.
class Matcher {
 public:
  Matcher(const Node& root, const TokenIndex& index, bool drops_space);

  const TokenSet& allowed();
  void advance(Token token);

 private:
  using State = Automaton::State;

  State blurred(State state, uint32_t horizon);
  TokenSet find_allowed(State state);
  const TokenSet& short_tokens(State state);
  void forget_masks();
  void walk(const TokenTrie& trie, State start, TokenSet& tokens);

  const TokenIndex& index_;
  Automaton automaton_;
  State state_;
  bool drops_space_;  // of the next token that adds bytes
  std::unordered_map<State, TokenSet> masks_;
  std::unordered_map<State, TokenSet> short_masks_;  // which many more states have in common
  std::vector<State> path_;                          // the state at each depth of a walk
};

}  // namespace lathe::grammar
