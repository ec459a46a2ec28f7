#include "engine/scheduler.h"

#include <algorithm>

namespace lathe {

void Scheduler::suspend(Sequence& sequence) {
  cache_.release(sequence.pages);
  sequence.pages.clear();
  std::erase(running_, &sequence);
}

void Scheduler::remove(Sequence& sequence) {
  suspend(sequence);
  std::erase(waiting_, &sequence);
}

// When pages run out, the youngest sequence gives way. It later resumes from what is still cached
// and recomputes the rest, to the same bits.
void Scheduler::make_room() {
  for (size_t i = 0; i < running_.size();) {
    Sequence& sequence = *running_[i];
    if (sequence.tokens.size() <= sequence.pages.size() * kPagePositions) {
      ++i;
    } else if (!cache_.extend(sequence.pages)) {
      waiting_.push_front(running_.back());
      suspend(*running_.back());
    }
  }
}

void Scheduler::admit() {
  while (!waiting_.empty() && running_.size() < limits_.sequences) {
    Sequence& sequence = *waiting_.front();
    const size_t reusable = sequence.reuse_prefix ? sequence.first_readout : 0;
    std::optional<PrefixCache::Claim> claim =
        cache_.claim({sequence.tokens.data(), reusable}, sequence.tokens.size());
    if (!claim) return;
    sequence.pages = std::move(claim->pages);
    sequence.computed = claim->reused;
    if (!std::exchange(sequence.started, true)) sequence.cached = claim->reused;
    running_.push_back(&sequence);
    waiting_.pop_front();
  }
}

void Scheduler::add_rows(Sequence& sequence, Step& step, size_t& readouts) const {
  std::vector<Row>& rows = step.pass.rows;
  const size_t before = rows.size();
  for (size_t position = sequence.computed;
       position < sequence.tokens.size() && rows.size() < limits_.rows; ++position) {
    const bool read_out = position >= sequence.first_readout;
    if (read_out && readouts == limits_.readouts) break;
    readouts += read_out ? 1 : 0;
    rows.push_back({static_cast<uint32_t>(step.sequences.size()), static_cast<uint32_t>(position),
                    sequence.tokens[position], read_out ? Readout::kLogits : Readout::kNone});
  }
  if (rows.size() == before) return;
  step.sequences.push_back(&sequence);
  step.pass.page_tables.push_back(sequence.pages);
}

Scheduler::Step Scheduler::plan() {
  make_room();
  admit();
  std::vector<Sequence*> order = running_;
  std::stable_partition(order.begin(), order.end(), [](const Sequence* sequence) {
    return sequence->computed + 1 == sequence->tokens.size();
  });
  Step step;
  size_t readouts = 0;
  for (Sequence* sequence : order) add_rows(*sequence, step, readouts);
  step.pass.copies = cache_.take_copies();
  return step;
}

void Scheduler::commit(const Step& step) {
  for (const Row& row : step.pass.rows) {
    Sequence& sequence = *step.sequences[row.sequence];
    cache_.record(sequence.pages, row.position, row.token);
    sequence.computed = row.position + 1;
    sequence.first_readout = std::max(sequence.first_readout, sequence.computed);
  }
}

}  // namespace lathe
