#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace lathe {
namespace {

constexpr size_t kOldestPromptsShare = 4;  // one row in this many

}  // namespace

// A pass that is in flight may yet change the drafts.
size_t Sequence::ready() const {
  if (restoring || leaving) return 0;
  for (const Range& range : absent) {
    if (range.end > frontier.complete()) return range.begin;
  }
  return frontier.in_flight() ? committed() : tokens.size();
}

void Sequence::rewind(size_t length) {
  drafts -= tokens.size() - length;
  tokens.resize(length);
  frontier.rewind(length);
  first_readout = std::min(first_readout, length);
}

// Only committed tokens that have been through every loop are worth finding again.
void Scheduler::record(Sequence& sequence) {
  const size_t settled = std::min(sequence.frontier.complete(), sequence.committed());
  for (; sequence.recorded < settled; ++sequence.recorded) {
    cache_.record(sequence.pages, sequence.recorded, sequence.tokens[sequence.recorded]);
  }
}

void Scheduler::suspend(Sequence& sequence) {
  sequence.rewind(sequence.committed());
  record(sequence);
  cache_.release(sequence.pages);
  sequence.pages.clear();
  std::erase(running_, &sequence);
}

void Scheduler::remove(Sequence& sequence) {
  suspend(sequence);
  std::erase(waiting_, &sequence);
}

// When pages run out, the youngest sequence gives way. It later resumes from what is still cached
// and recomputes the rest, to the same bits. Returns false if its rows must land first.
bool Scheduler::make_room() {
  for (size_t i = 0; i < running_.size();) {
    Sequence& sequence = *running_[i];
    const size_t room = sequence.pages.size() * kPagePositions;
    if (sequence.tokens.size() <= room) {
      ++i;
    } else if (cache_.extend(sequence.pages, sequence.depth)) {
      continue;
    } else if (sequence.committed() <= room) {
      sequence.rewind(room);  // guesses push nobody out
    } else if (running_.back()->frontier.in_flight()) {
      return false;
    } else {
      waiting_.push_front(running_.back());
      suspend(*running_.back());
    }
  }
  return true;
}

void Scheduler::admit() {
  while (!waiting_.empty() && running_.size() < limits_.sequences) {
    Sequence& sequence = *waiting_.front();
    const size_t reusable = sequence.reuse_prefix ? sequence.first_readout : 0;
    std::optional<PrefixCache::Claim> claim =
        cache_.claim({sequence.tokens.data(), reusable}, sequence.tokens.size(), sequence.depth);
    if (!claim) return;
    sequence.pages = std::move(claim->pages);
    sequence.frontier = Frontier(sequence.depth.loops, limits_.shifted_loops, claim->reused);
    sequence.recorded = claim->reused;
    if (!std::exchange(sequence.started, true)) sequence.cached = claim->reused;
    running_.push_back(&sequence);
    waiting_.pop_front();
  }
}

void Scheduler::skip_to(Sequence& sequence, size_t length) const {
  sequence.frontier = Frontier(sequence.depth.loops, limits_.shifted_loops, length);
  sequence.cached = length;
}

void Scheduler::add_rows(Sequence& sequence, size_t most_rows, Step& step, size_t& readouts) const {
  std::vector<Row>& rows = step.pass.rows;
  const size_t before = rows.size();
  sequence.frontier.offer(sequence.ready(), [&](size_t position, size_t loop) {
    const bool wanted = loop + 1 == sequence.depth.loops
                            ? position >= sequence.first_readout
                            : sequence.wants_drafts && position + 1 >= sequence.committed();
    const bool read_out = wanted && sequence.probe == Row::kNoProbe;
    if (rows.size() >= most_rows || (read_out && readouts == limits_.readouts)) return false;
    readouts += read_out ? 1 : 0;
    rows.push_back({static_cast<uint32_t>(step.sequences.size()), static_cast<uint32_t>(position),
                    sequence.tokens[position], read_out ? Readout::kLogits : Readout::kNone,
                    static_cast<uint8_t>(loop), sequence.likeliest,
                    wanted ? sequence.probe : Row::kNoProbe});
    return true;
  });
  if (rows.size() == before) return;
  step.sequences.push_back(&sequence);
  step.pass.sequences.push_back({sequence.pages, sequence.depth});
}

// Each stage gets a pass of its own to work on, if there are replies enough.
void Scheduler::add_replies(const std::vector<Sequence*>& replies, Step& step,
                            size_t& readouts) const {
  const size_t share = divide_up(replies.size(), limits_.pipeline.stages);
  for (Sequence* sequence : replies) {
    if (step.sequences.size() == share) return;
    if (!sequence->frontier.in_flight()) add_rows(*sequence, limits_.rows, step, readouts);
  }
}

// The oldest prompt keeps a share of the rows, so that no stream of shorter ones can starve it.
void Scheduler::add_prompts(std::vector<Sequence*> prompts, size_t most_rows, Step& step,
                            size_t& readouts) const {
  if (prompts.empty()) return;
  const auto unread = [](const Sequence* sequence) {
    return sequence->committed() - sequence->frontier.complete();
  };
  const Sequence* oldest = prompts.front();
  size_t kept = (most_rows - step.pass.rows.size()) / kOldestPromptsShare;
  std::stable_sort(prompts.begin(), prompts.end(),
                   [&](const Sequence* a, const Sequence* b) { return unread(a) < unread(b); });
  for (Sequence* sequence : prompts) {
    if (sequence == oldest) kept = 0;
    add_rows(*sequence, most_rows - kept, step, readouts);
  }
}

Scheduler::Step Scheduler::plan(size_t most_prompt_rows) {
  for (Sequence* sequence : running_) record(*sequence);
  Step step;
  if (!make_room()) return step;
  admit();
  std::vector<Sequence*> replies;
  std::vector<Sequence*> prompts;
  size_t all_prompt_rows = 0;
  for (Sequence* sequence : running_) {
    const size_t complete = sequence->frontier.complete();
    if (sequence->ready() <= complete) continue;
    if (complete + 1 == sequence->committed()) {
      replies.push_back(sequence);
    } else {
      prompts.push_back(sequence);
      all_prompt_rows += (sequence->committed() - sequence->cached) * sequence->depth.loops;
    }
  }
  size_t readouts = 0;
  add_replies(replies, step, readouts);
  step.reply_rows = step.pass.rows.size();
  const size_t prompt_rows =
      std::min({limits_.rows - step.reply_rows, limits_.pipeline.chunk_rows(all_prompt_rows),
                replies.empty() ? SIZE_MAX : most_prompt_rows});
  add_prompts(std::move(prompts), step.reply_rows + prompt_rows, step, readouts);
  step.pass.copies = cache_.take_copies();
  return step;
}

void Scheduler::send(const Step& step) {
  for (const Row& row : step.pass.rows) step.sequences[row.sequence]->frontier.send(row);
}

void Scheduler::advance(const Step& step) {
  for (const Row& row : step.pass.rows) {
    Sequence& sequence = *step.sequences[row.sequence];
    sequence.frontier.advance(row);
    sequence.first_readout = std::max(sequence.first_readout, sequence.frontier.complete());
  }
}

}  // namespace lathe
