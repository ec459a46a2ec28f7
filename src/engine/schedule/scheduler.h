#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "engine/schedule/limits.h"
#include "engine/schedule/sequence.h"

namespace lathe {

struct ScheduledPass {
  // What a `StatePath::Stop` writes.
  struct Stop {
    KeptState state;
    std::optional<Landmark> landmark;  // if it is to be a snapshot
  };

  // Leaves only the slots that the sequences cannot do without. False if there were no others.
  bool drop_snapshots();

  Pass pass;
  std::vector<Sequence*> sequences;  // by `Row::sequence`
  size_t reply_rows = 0;             // the first rows, which are of sequences that are generating
  std::vector<std::vector<Stop>> stops;  // by sequence, if the model is recurrent
};

// Continuous batching: it decides which rows make up each pass, for every model that lathe runs. It
// sees tokens and page numbers, and no tensor.
class Scheduler {
 public:
  explicit Scheduler(SchedulerLimits limits) : limits_(std::move(limits)) {}

  // The sequence must stay where it is until it is removed.
  void add(Sequence& sequence) { waiting_.push_back(&sequence); }
  // What it computed stays cached. None of its rows may be in flight.
  void remove(Sequence& sequence);
  // Suspends the youngest running sequence, none of whose rows may be in flight, and runs one fewer
  // until a sequence is removed.
  void shed_youngest();
  // Forgets all pages. Running sequences wait again, ahead of the rest, and only one runs until a
  // sequence is removed.
  void start_afresh();
  // Forgets the rows that are in flight.
  void recall();

  // Sequences that are generating get their rows first; prompts fill the rest, shortest first.
  // While any is generating, prompts get no more than `most_prompt_rows`. What several prompts
  // share is computed by one of them, and the others take it from the cache. A pass has one scale
  // for the adapter, so those of the running sequences take turns.
  ScheduledPass schedule(size_t most_prompt_rows = SIZE_MAX);
  // Call once the pass is under way, if another is to be scheduled before it has run.
  static void send(const ScheduledPass& scheduled);
  // Call once the pass has run, before its logits change the sequences.
  static void advance(const ScheduledPass& scheduled);

  // For restoring a running sequence: by group, the pages that hold a position that it has yet
  // to compute, and a slot, if there is room. `skip_to` then says how many positions it has, and,
  // if the model is recurrent, where its state is.
  std::optional<std::vector<PageId>> pages_for(Sequence& sequence, size_t position);
  Slot new_slot() { return cache_.snapshots().slot_for_pass(running_.size()); }
  void skip_to(Sequence& sequence, size_t length, const Slot& slot = {});
  // Gives a running sequence pages for that many positions, as far as no other must give way.
  // Returns how many of them it has.
  size_t make_room_for(Sequence& sequence, size_t length);
  // Brings the prefix cache up to date with what a running sequence has computed.
  void record(Sequence& sequence);
  // Whether the next pass could take a page that a window has passed.
  bool may_evict_windows() const;

  const std::vector<Sequence*>& running() const { return running_; }
  PrefixCache& cache() { return cache_; }

 private:
  PrefixCache new_cache() const {
    return PrefixCache(limits_.pages, limits_.further_pages, limits_.windows, limits_.states);
  }
  bool make_room();
  bool claim_pages(Sequence& sequence);
  void catch_up();
  void admit();
  void suspend(Sequence& sequence);
  void requeue(Sequence& sequence);
  Sequence* computing_for(Sequence& sequence, const ScheduledPass& next) const;
  void note_forks(Sequence& sequence, size_t begin, size_t end);
  bool add_state_path(Sequence& sequence, size_t first, size_t end, ScheduledPass& next,
                      StatePath& path);
  void add_rows(Sequence& sequence, size_t most_rows, ScheduledPass& next, size_t& readouts);
  void add_replies(const std::vector<Sequence*>& replies, ScheduledPass& next, size_t& readouts);
  void add_prompts(std::vector<Sequence*> prompts, size_t most_rows, ScheduledPass& next,
                   size_t& readouts);
  void fill(ScheduledPass& next, size_t most_prompt_rows);
  std::vector<float> scales_in_turn() const;

  SchedulerLimits limits_;
  PrefixCache cache_ = new_cache();
  std::vector<Sequence*> running_;  // oldest first
  std::deque<Sequence*> waiting_;
  size_t most_running_ = limits_.sequences;
  float last_scale_ = 1;
};

}  // namespace lathe
