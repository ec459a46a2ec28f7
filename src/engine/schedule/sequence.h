#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/cache/prefix_cache.h"
#include "engine/schedule/frontier.h"

namespace lathe {

// Tokens on their way through a model. Its holder says what they are and what is wanted of them,
// and a `Scheduler` keeps track of how far they have come.
class Sequence {
 public:
  struct Range {
    size_t begin;
    size_t end;
  };

  // A negative token is none, but names another input, such as an image. For the position, see
  // `read_out_from`.
  Sequence(std::vector<Token> tokens, size_t first_readout)
      : tokens_(std::move(tokens)), first_readout_(first_readout) {}

  std::span<const Token> tokens() const { return tokens_; }
  // The last tokens may be only guesses.
  size_t drafts() const { return drafts_; }
  size_t committed() const { return tokens_.size() - drafts_; }
  // The leading tokens whose positions it may take from the cache.
  std::span<const Token> reusable() const {
    return tokens().first(reuse_prefix ? first_readout_ : 0);
  }

  // Only before any of it is computed.
  void replace(size_t position, Token token) { tokens_[position] = token; }
  // These two keep what was computed from an equal guess, and otherwise drop the guesses from there
  // on.
  void guess(size_t position, Token token);
  void commit(Token token);
  // Drops the guesses from `length` on, with whatever was computed from them.
  void rewind(size_t length);
  // Positions from here on want logits from their last loop, so they are computed even if they have
  // been. The scheduler moves that on as it delivers them. It may not be below `recorded`.
  void read_out_from(size_t position);

  const Frontier& frontier() const { return frontier_; }
  std::span<const PageId> nodes() const { return lease_.nodes(); }
  const Lease& lease() const { return lease_; }
  size_t recorded() const { return recorded_; }  // positions that the prefix cache knows of
  size_t cached() const { return cached_; }      // positions that it found, and never computed

  uint64_t id = 0;  // for its holder
  Depth depth;
  std::string owner;  // see `Request`; it must also tell the scales of an adapter apart
  float adapter_scale = 1;
  bool reuse_prefix = true;
  std::vector<size_t> boundaries;         // see `Request`
  std::vector<ImageSpan> images;          // see `PassSequence`
  uint8_t likeliest = 0;                  // see `Row`
  uint16_t hidden_layer = Row::kNoLayer;  // if set, rows ask for hidden states in place of logits
  bool wants_drafts = false;  // the newest positions want their earlier loops' logits too
  std::vector<Range> absent;  // positions whose inputs are not at hand yet, in order
  bool restoring = false;     // its holder is filling its pages, so it gets no rows
  bool leaving = false;       // it gets no more rows, and is removed once none is in flight

 private:
  friend class Scheduler;

  // How many positions may have rows now.
  size_t ready() const;
  // If its next row is ready and lies in a whole image, how many it must have at once; otherwise 0.
  size_t image_rows_due() const;
  void forget_progress();

  std::vector<Token> tokens_;
  size_t drafts_ = 0;
  size_t first_readout_;
  Lease lease_;
  Frontier frontier_;
  KeptState sent_state_;  // what the passes that are under way will leave
  std::vector<std::pair<KeptState, Landmark>> unrecorded_snapshots_;
  std::optional<size_t> prompt_end_;  // as it was when it first ran
  size_t recorded_ = 0;
  size_t reached_ = 0;  // the most that it has held, which a suspension does not lower
  size_t cached_ = 0;
  bool owes_last_row_ = false;  // see `SchedulerLimits::repeats_last_row`
};

}  // namespace lathe
