#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/key_store.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

// Follows every reading of a text at once, and becomes deterministic as it goes: a state is a
// numbered set of threads, and each transition is computed when it is first needed.
class Automaton {
 public:
  using State = uint32_t;
  static constexpr State kDead = 0;

  // What follows a frame is itself a set of threads. Readings that have reached the same frame are
  // thus one thread, and ambiguity does not multiply with depth.
  struct Thread {
    Frame frame;         // without a node, the end of the whole pattern
    uint64_t below = 0;  // a `State`, widened so that there is no padding to hash

    // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the generated comparisons with 0
    auto operator<=>(const Thread&) const = default;
  };
  using Threads = std::vector<Thread>;

  Automaton();

  State start(const Node& root);
  // For looking ahead within one token.
  State next(State state, uint8_t byte) {
    const State known = transitions_[rows_[state] + byte];
    return known != kUnknown ? known : learn(state, byte);
  }
  // For the reply's own text.
  State read(State state, std::string_view bytes);

  const Threads& threads(State state) const { return *sets_[state]; }
  bool accepts(State state) const;
  // The state after `change` has seen each frame. It drops a thread by returning false.
  State edit(State state, const std::function<bool(Frame&)>& change);

  // Renews the allowance of work. The calls above throw once it is used up.
  void start_token() { work_ = 0; }
  bool is_full() const;
  // Forgets all other states, and returns this one's new number.
  State keep_only(State state);

 private:
  static constexpr State kUnknown = UINT32_MAX;

  struct Hash {
    size_t operator()(const Threads& threads) const;
  };

  void clear();
  void spend(size_t work);
  State learn(State state, uint8_t byte);
  State step(State state, uint8_t byte);
  State settle();
  State merge(Threads& threads);
  State unite(std::vector<State> states);
  State intern(const Threads& threads);
  State copy(const std::vector<const Threads*>& old_sets, State old, std::vector<State>& copies);

  KeyStore keys_;
  std::unordered_map<Threads, State, Hash> ids_;
  std::vector<const Threads*> sets_;
  std::map<std::vector<State>, State> unions_;
  std::vector<uint32_t> rows_;  // each state's place in `transitions_`; the row at 0 stays unknown
  std::vector<State> transitions_;
  std::vector<uint32_t> heights_;  // of each state: the most frames that lie below one another
  size_t stored_threads_ = 0;
  size_t work_ = 0;

  // Scratch for `settle`.
  Threads pending_;
  Threads settled_;
  std::set<Thread> visited_;
};

}  // namespace lathe::grammar
