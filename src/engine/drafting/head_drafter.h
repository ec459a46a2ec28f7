#pragma once

#include <functional>
#include <map>

#include "engine/run/runner.h"
#include "engine/schedule/scheduler.h"

namespace lathe {

// Guesses with a model's prediction head. The head follows the model through every position, in the
// model's own pages, so a reused prefix brings the head's rows along.
class HeadDrafter {
 public:
  struct Wish {
    Sequence* sequence;
    size_t guesses;  // at most
  };
  // Gives the token to go on from, for the wish of that number, whose sequence ends with the
  // guesses so far. The logits may be only those of the first tokens. Threads call it side by side.
  using Chooser = std::function<std::optional<Token>(size_t wish, std::span<const float> logits)>;

  explicit HeadDrafter(Runner& runner) : runner_(runner) {}

  // Call before each pass is submitted, and `follow` once its logits have changed the sequences.
  void ask_for_states(ScheduledPass& next) const;
  void follow(const ScheduledPass& done, HostRows states);
  void forget(uint64_t sequence) { latest_.erase(sequence); }

  // Appends guesses to those sequences that are computed up to their last token. Returns how many
  // passes it took.
  size_t guess(std::span<const Wish> wishes, Scheduler& scheduler, const Chooser& choose);

 private:
  // The model's hidden state after that many positions.
  struct HiddenState {
    size_t length = 0;
    std::vector<float> values;
  };
  // A slot may have been restored from a file since, so this says whose it was.
  struct SlotState {
    std::string owner;
    Token token;
    HiddenState state;
  };

  // One sequence's guesses, each of which starts from the one before.
  struct Chain {
    size_t wish;
    size_t end;  // of the positions that it may run
    std::vector<float> state;
  };

  PassSequence in_head(const Sequence& sequence) const;
  StatePath path_of_guess(const Sequence& sequence, size_t wish) const;
  bool keeps_to_common_tokens(const Sequence& sequence) const;
  HiddenState state_before(const ScheduledPass& done, const Row& row) const;
  void keep_with_slots(const ScheduledPass& done, const Row& row, const HiddenState& state);

  Runner& runner_;
  std::map<uint64_t, HiddenState> latest_;  // by sequence
  // A recurrent model cannot compute a prefix's last position again.
  std::map<PageId, SlotState> by_slot_;
};

}  // namespace lathe
