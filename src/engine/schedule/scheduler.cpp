#include "engine/schedule/scheduler.h"

#include <algorithm>

#include "base/strings.h"
#include "device/image_spans.h"

namespace lathe {
namespace {

constexpr size_t kOldestPromptsShare = 4;  // one row in this many

bool has_rows(const ScheduledPass& next, const Sequence* sequence) {
  return std::find(next.sequences.begin(), next.sequences.end(), sequence) != next.sequences.end();
}

// How much of what `sequence` may reuse `other` has too.
size_t shared_length(const Sequence& sequence, const Sequence& other) {
  if (other.owner != sequence.owner || cached_depth(other.depth) != cached_depth(sequence.depth))
    return 0;
  const std::span<const Token> wanted = sequence.reusable();
  const std::span<const Token> held = other.tokens().first(other.committed());
  return std::mismatch(wanted.begin(), wanted.end(), held.begin(), held.end()).first -
         wanted.begin();
}

// Drops any last rows that leave a whole image unfinished, and returns how many were read out.
size_t drop_cut_image(const Sequence& sequence, size_t first_row, std::vector<Row>& rows) {
  size_t readouts = 0;
  while (rows.size() > first_row &&
         rest_of_whole_image(sequence.images, rows.back().position) > 1) {
    readouts += rows.back().readout == Readout::kNone ? 0 : 1;
    rows.pop_back();
  }
  return readouts;
}

}  // namespace

bool ScheduledPass::drop_snapshots() {
  bool had_any = false;
  for (size_t i = 0; i < stops.size(); ++i) {
    std::vector<StatePath::Stop>& path = pass.sequences[i].state.stops;
    had_any |= path.size() > 1;
    path.erase(path.begin(), path.end() - 1);
    stops[i].erase(stops[i].begin(), stops[i].end() - 1);
  }
  return had_any;
}

// Only committed tokens that have been through every loop are worth finding again.
void Scheduler::record(Sequence& sequence) {
  const size_t settled = std::min(sequence.frontier_.complete(), sequence.committed());
  if (settled > sequence.recorded_) {
    const size_t first = std::exchange(sequence.recorded_, settled);
    cache_.record(sequence.lease_, first, sequence.tokens().subspan(first, settled - first));
    sequence.reached_ = std::max(sequence.reached_, settled);
  }
  for (const auto& [state, kind] : std::exchange(sequence.unrecorded_snapshots_, {}))
    cache_.add_snapshot(sequence.lease_, state, kind);
}

void Scheduler::suspend(Sequence& sequence) {
  sequence.rewind(sequence.committed());
  record(sequence);
  cache_.release(sequence.lease_);
  sequence.forget_progress();
  std::erase(running_, &sequence);
}

void Scheduler::requeue(Sequence& sequence) {
  waiting_.push_front(&sequence);
  suspend(sequence);
}

void Scheduler::remove(Sequence& sequence) {
  suspend(sequence);
  std::erase(waiting_, &sequence);
  most_running_ = limits_.sequences;
}

void Scheduler::shed_youngest() {
  requeue(*running_.back());
  most_running_ = running_.size();
}

void Scheduler::start_afresh() {
  waiting_.insert(waiting_.begin(), running_.begin(), running_.end());
  running_.clear();
  for (Sequence* sequence : waiting_) {
    sequence->rewind(sequence->committed());
    sequence->forget_progress();
  }
  cache_ = new_cache();
  most_running_ = 1;
}

void Scheduler::recall() {
  for (Sequence* sequence : running_) {
    sequence->frontier_.recall();
    sequence->sent_state_ = sequence->lease_.state;
  }
}

// When pages run out, the youngest sequence gives way. It later resumes from what is still cached
// and recomputes the rest, to the same bits. Returns false if its rows must land first.
bool Scheduler::make_room() {
  for (size_t i = 0; i < running_.size();) {
    Sequence& sequence = *running_[i];
    const size_t room = sequence.nodes().size() * kPagePositions;
    if (sequence.tokens_.size() <= room) {
      ++i;
    } else if (cache_.extend(sequence.lease_)) {
      continue;
    } else if (sequence.committed() <= room) {
      sequence.rewind(room);  // guesses push nobody out
    } else if (running_.back()->frontier_.in_flight()) {
      return false;
    } else {
      requeue(*running_.back());
    }
  }
  return true;
}

bool Scheduler::claim_pages(Sequence& sequence) {
  if (!sequence.prompt_end_) sequence.prompt_end_ = sequence.reusable().size();
  std::optional<PrefixCache::Claim> claim =
      cache_.claim({sequence.reusable(), sequence.tokens_.size(), sequence.depth, sequence.owner,
                    *sequence.prompt_end_, sequence.boundaries});
  if (!claim) return false;
  sequence.lease_ = std::move(claim->lease);
  sequence.recorded_ = claim->reused;
  sequence.sent_state_ = sequence.lease_.state;
  skip_to(sequence, claim->reused);
  return true;
}

// Prompts take over what others have computed since they were admitted.
void Scheduler::catch_up() {
  for (size_t i = running_.size(); i-- > 0;) {
    Sequence& sequence = *running_[i];
    const std::span<const Token> wanted = sequence.reusable();
    const size_t complete = sequence.frontier_.complete();
    if (sequence.leaving || sequence.frontier_.has_begun_more() || wanted.size() <= complete ||
        cache_.cached_length(wanted, sequence.depth, sequence.owner) <= complete) {
      continue;
    }
    cache_.release(sequence.lease_, /*is_outgrown=*/true);
    if (!claim_pages(sequence)) requeue(sequence);
  }
}

void Scheduler::admit() {
  while (!waiting_.empty() && running_.size() < most_running_ && claim_pages(*waiting_.front())) {
    running_.push_back(waiting_.front());
    waiting_.pop_front();
  }
}

std::optional<std::vector<PageId>> Scheduler::pages_for(Sequence& sequence, size_t position) {
  if (!cache_.cover(sequence.lease_, position)) return std::nullopt;
  return cache_.pages_of(sequence.nodes()[position / kPagePositions]);
}

void Scheduler::skip_to(Sequence& sequence, size_t length, const Slot& slot) {
  if (slot) {
    sequence.sent_state_ = sequence.lease_.state = {slot, length};
    sequence.unrecorded_snapshots_.emplace_back(sequence.lease_.state, Landmark::kBoundary);
  }
  sequence.cached_ += length - std::min(length, sequence.reached_);
  sequence.reached_ = std::max(sequence.reached_, length);
  sequence.frontier_ = Frontier(sequence.depth.loops, limits_.shifted_loops, length);
  // An image's position would need its encoder again.
  sequence.owes_last_row_ =
      limits_.repeats_last_row && length > 0 && sequence.tokens_[length - 1] >= 0;
  record(sequence);
}

size_t Scheduler::make_room_for(Sequence& sequence, size_t length) {
  while (sequence.nodes().size() * kPagePositions < length && cache_.extend(sequence.lease_)) {
  }
  return std::min(length, sequence.nodes().size() * kPagePositions);
}

// Each sequence may begin one more page than its rows fill, and copy one.
bool Scheduler::may_evict_windows() const {
  return cache_.may_evict_windows(limits_.rows / kPagePositions + 2 * limits_.sequences);
}

// Those that wait for this sequence can go on from it only where it leaves them a snapshot.
void Scheduler::note_forks(Sequence& sequence, size_t begin, size_t end) {
  const auto note = [&](const Sequence* other) {
    if (other == &sequence || other->reusable().size() <= begin ||
        other->tokens_[begin] != sequence.tokens_[begin]) {
      return;
    }
    const size_t shared = shared_length(*other, sequence);
    if (begin < shared && shared <= end && other->frontier_.complete() < shared)
      sequence.lease_.landmarks.add_fork(shared);
  };
  std::for_each(running_.begin(), running_.end(), note);
  std::for_each(waiting_.begin(), waiting_.end(), note);
}

// For its rows from `first` to `end`. Only committed positions enter a state. Returns false if
// there is no slot.
bool Scheduler::add_state_path(Sequence& sequence, size_t first, size_t end, ScheduledPass& next,
                               StatePath& path) {
  ScheduledPass::Stop last{{new_slot(), std::min(end, sequence.committed())}, {}};
  if (!last.state.slot) return false;
  const size_t begin = sequence.sent_state_.position;
  const Landmarks& landmarks = sequence.lease_.landmarks;
  if (begin < landmarks.prompt_end()) note_forks(sequence, begin, last.state.position);

  std::vector<ScheduledPass::Stop>& stops = next.stops.emplace_back();
  for (const auto& [position, kind] : landmarks.between(begin, last.state.position)) {
    const size_t cost = Snapshots::cost_of(kind, position, landmarks.prompt_end());
    if (position == last.state.position) {
      last.landmark = kind;
    } else if (Slot slot = cache_.snapshots().slot_for_snapshot(running_.size(), cost)) {
      stops.push_back({{std::move(slot), position}, kind});
    }
  }
  stops.push_back(std::move(last));

  const Slot& from = sequence.sent_state_.slot;
  path = {from ? *from : kNoPage, static_cast<uint32_t>(first - begin)};
  for (const ScheduledPass::Stop& stop : stops)
    path.stops.push_back({static_cast<uint32_t>(stop.state.position - begin), *stop.state.slot});
  return true;
}

void Scheduler::add_rows(Sequence& sequence, size_t most_rows, ScheduledPass& next,
                         size_t& readouts) {
  std::vector<Row>& rows = next.pass.rows;
  const size_t before = rows.size();
  const size_t readouts_before = readouts;
  if (before < most_rows && std::exchange(sequence.owes_last_row_, false))
    sequence.frontier_.rewind(sequence.frontier_.complete() - 1);
  const bool is_recurrent = cache_.snapshots().are_needed();
  const size_t ready =
      std::min(sequence.ready(), is_recurrent ? sequence.committed() + kMostLoggedRows : SIZE_MAX);
  sequence.frontier_.offer(ready, [&](size_t position, size_t loop) {
    const bool wanted = loop + 1 == sequence.depth.loops
                            ? position >= sequence.first_readout_
                            : sequence.wants_drafts && position + 1 >= sequence.committed();
    const bool read_out = wanted && sequence.hidden_layer == Row::kNoLayer;
    const size_t together = std::max<size_t>(rest_of_whole_image(sequence.images, position), 1);
    if (rows.size() + together > most_rows || (read_out && readouts == limits_.readouts) ||
        !cache_.cover(sequence.lease_, position)) {
      return false;
    }
    readouts += read_out ? 1 : 0;
    rows.push_back({static_cast<uint32_t>(next.sequences.size()), static_cast<uint32_t>(position),
                    sequence.tokens_[position], read_out ? Readout::kLogits : Readout::kNone,
                    static_cast<uint8_t>(loop), sequence.likeliest,
                    wanted ? sequence.hidden_layer : Row::kNoLayer});
    return true;
  });
  readouts -= drop_cut_image(sequence, before, rows);
  if (rows.size() == before) return;
  StatePath path;
  if (is_recurrent &&
      !add_state_path(sequence, rows[before].position, rows.back().position + 1, next, path)) {
    rows.resize(before);
    readouts = readouts_before;
    return;
  }
  next.sequences.push_back(&sequence);
  next.pass.sequences.push_back(
      {sequence.lease_.pages, sequence.depth, std::move(path), sequence.images});
}

// Each stage gets a pass of its own to work on, if there are replies enough.
void Scheduler::add_replies(const std::vector<Sequence*>& replies, ScheduledPass& next,
                            size_t& readouts) {
  const size_t share = divide_up(replies.size(), limits_.pipeline.stages);
  for (Sequence* sequence : replies) {
    if (next.sequences.size() == share) return;
    if (!sequence->frontier_.in_flight()) add_rows(*sequence, limits_.rows, next, readouts);
  }
}

// Another sequence that is computing positions that this one needs, or else itself. That one then
// takes this one's turn, so that sharing never means waiting behind a longer prompt. It may be
// ahead if the model is recurrent, since this one can only follow it from snapshot to snapshot.
Sequence* Scheduler::computing_for(Sequence& sequence, const ScheduledPass& next) const {
  if (sequence.frontier_.has_begun_more()) return &sequence;
  const size_t complete = sequence.frontier_.complete();
  Sequence* leader = &sequence;
  for (Sequence* each : running_) {
    const size_t ahead = each->frontier_.complete();
    const bool leads = ahead > leader->frontier_.complete()
                           ? limits_.states.slots > 0 && each->ready() > ahead
                           : ahead == complete && leader == &sequence &&
                                 (each->frontier_.has_begun_more() || has_rows(next, each));
    if (leads &&
        shared_length(sequence, *each) >= std::max(complete + kLeastWorthSharing, ahead + 1)) {
      leader = each;
    }
  }
  return leader;
}

// The oldest prompt keeps a share of the rows, so that no stream of shorter ones can starve it. A
// whole image cannot be cut to fit, so it may go beyond `most_rows`.
void Scheduler::add_prompts(std::vector<Sequence*> prompts, size_t most_rows, ScheduledPass& next,
                            size_t& readouts) {
  if (prompts.empty()) return;
  const auto unread = [](const Sequence* sequence) {
    return sequence->tokens_.size() - sequence->frontier_.complete();
  };
  const Sequence* oldest = prompts.front();
  const size_t shared = most_rows - next.pass.rows.size();
  size_t kept = std::max(shared / kOldestPromptsShare, oldest->image_rows_due());
  std::stable_sort(prompts.begin(), prompts.end(),
                   [&](const Sequence* a, const Sequence* b) { return unread(a) < unread(b); });
  for (Sequence* sequence : prompts) {
    if (sequence == oldest) kept = 0;
    Sequence* computer = computing_for(*sequence, next);
    const size_t taken = next.pass.rows.size();
    if (has_rows(next, computer) || taken + kept >= most_rows) continue;
    const size_t with_image = std::min(taken + computer->image_rows_due(), limits_.rows - kept);
    add_rows(*computer, std::max(most_rows - kept, with_image), next, readouts);
  }
}

// Only from the sequences that have the pass's scale.
void Scheduler::fill(ScheduledPass& next, size_t most_prompt_rows) {
  std::vector<Sequence*> replies;
  std::vector<Sequence*> prompts;
  size_t all_prompt_rows = 0;
  bool any_generates = false;
  for (Sequence* sequence : running_) {
    const size_t complete = sequence->frontier_.complete();
    if (sequence->ready() <= complete) continue;
    const bool generates = complete + 1 >= sequence->committed();
    any_generates |= generates;
    if (sequence->adapter_scale != next.pass.adapter_scale) continue;
    if (generates) {
      replies.push_back(sequence);
    } else {
      prompts.push_back(sequence);
      all_prompt_rows += (sequence->committed() - sequence->cached_) * sequence->depth.loops;
    }
  }
  size_t readouts = 0;
  add_replies(replies, next, readouts);
  next.reply_rows = next.pass.rows.size();
  const size_t prompt_rows =
      std::min({limits_.rows - next.reply_rows, limits_.pipeline.chunk_rows(all_prompt_rows),
                any_generates ? most_prompt_rows : SIZE_MAX});
  add_prompts(std::move(prompts), next.reply_rows + prompt_rows, next, readouts);
}

// In ascending order from the last pass's on, and round again.
std::vector<float> Scheduler::scales_in_turn() const {
  std::vector<float> scales = transformed(running_, &Sequence::adapter_scale);
  std::ranges::sort(scales);
  scales.erase(std::unique(scales.begin(), scales.end()), scales.end());
  std::rotate(scales.begin(), std::ranges::upper_bound(scales, last_scale_), scales.end());
  return scales;
}

ScheduledPass Scheduler::schedule(size_t most_prompt_rows) {
  for (Sequence* sequence : running_) record(*sequence);
  ScheduledPass next;
  if (!make_room()) return next;
  catch_up();
  admit();
  for (const float scale : scales_in_turn()) {
    next.pass.adapter_scale = last_scale_ = scale;
    fill(next, most_prompt_rows);
    if (!next.pass.rows.empty()) break;
  }
  next.pass.copies = cache_.take_copies();
  return next;
}

void Scheduler::send(const ScheduledPass& scheduled) {
  for (const Row& row : scheduled.pass.rows) scheduled.sequences[row.sequence]->frontier_.send(row);
  for (size_t i = 0; i < scheduled.stops.size(); ++i)
    scheduled.sequences[i]->sent_state_ = scheduled.stops[i].back().state;
}

void Scheduler::advance(const ScheduledPass& scheduled) {
  for (const Row& row : scheduled.pass.rows) {
    Sequence& sequence = *scheduled.sequences[row.sequence];
    sequence.frontier_.advance(row);
    sequence.first_readout_ = std::max(sequence.first_readout_, sequence.frontier_.complete());
  }
  for (size_t i = 0; i < scheduled.stops.size(); ++i) {
    Sequence& sequence = *scheduled.sequences[i];
    for (const auto& [state, landmark] : scheduled.stops[i]) {
      if (landmark) sequence.unrecorded_snapshots_.emplace_back(state, *landmark);
    }
    sequence.lease_.state = scheduled.stops[i].back().state;
    if (!sequence.frontier_.in_flight()) sequence.sent_state_ = sequence.lease_.state;
  }
}

}  // namespace lathe
