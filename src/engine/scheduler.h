#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "engine/frontier.h"
#include "engine/prefix_cache.h"
#include "layers/pass.h"

namespace lathe {

struct Sequence {
  // Its owner appends each sampled token. The last `drafts` of them are only guesses.
  std::vector<Token> tokens;
  size_t drafts = 0;
  // Positions from here on want logits from their last loop, so they are computed even if they are
  // cached. The scheduler moves it on as it delivers them.
  size_t first_readout = 0;
  // The newest positions want logits from their earlier loops too.
  bool wants_drafts = false;
  uint8_t likeliest = 0;  // see `Row`
  bool reuse_prefix = true;
  Depth depth;

  // The rest is the scheduler's.
  std::vector<PageId> pages;
  Frontier frontier;
  size_t recorded = 0;  // positions that the prefix cache knows of
  size_t cached = 0;    // positions that were reused when it first started
  bool started = false;

  size_t committed() const { return tokens.size() - drafts; }
  // Drops the drafts from `length` on, with whatever was computed from them.
  void rewind(size_t length);
};

// Decides which rows make up each pass. It sees tokens and page numbers, and no tensor.
class Scheduler {
 public:
  struct Limits {
    size_t pages;  // enough for the longest sequence on its own
    size_t rows;
    size_t readouts;
    size_t sequences;
    bool shifted_loops = false;  // see `Looping::shifted`
  };

  struct Step {
    Pass pass;
    std::vector<Sequence*> sequences;  // by `Row::sequence`
  };

  explicit Scheduler(const Limits& limits) : limits_(limits), cache_(limits.pages) {}

  // The sequence must stay where it is until it is removed.
  void add(Sequence& sequence) { waiting_.push_back(&sequence); }
  // What it computed stays cached.
  void remove(Sequence& sequence);

  // Sequences that are generating get their rows first; prompts fill the rest, oldest first.
  Step plan();
  // Call once the step's pass has run, before its logits change the sequences.
  static void advance(const Step& step);

 private:
  void record(Sequence& sequence);
  void make_room();
  void admit();
  void suspend(Sequence& sequence);
  void add_rows(Sequence& sequence, Step& step, size_t& readouts) const;

  Limits limits_;
  PrefixCache cache_;
  std::vector<Sequence*> running_;  // oldest first
  std::deque<Sequence*> waiting_;
};

}  // namespace lathe
