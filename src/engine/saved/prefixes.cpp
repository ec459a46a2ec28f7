#include "engine/saved/prefixes.h"
#include "base/log.h"
#include "base/units.h"

#include <algorithm>

namespace lathe::saved {
namespace {

// A kill loses about this much of a running request's work.
constexpr size_t kPositionsBetweenSaves = 4 * kPagePositions;
// Past this the disk is not keeping up, and the oldest are left out.
constexpr size_t kMostUnsavedPrefixes = 256;
constexpr size_t kMostPagesAtOnce = 64;
constexpr size_t kMostRequestedPages = 8;

bool is_worth_saving(const Job& job) {
  return job.uses_saved_prefixes() && !job.sequence().nodes().empty();
}

}  // namespace

Prefixes::Prefixes(Runner& runner, Identity identity, const EngineOptions& options)
    : runner_(runner),
      identity_(std::move(identity)),
      folder_(options.cache_folder, options.cache_folder_bytes, identity_.arithmetic),
      writer_(folder_) {
  if (runner.state_bytes() <= folder_.most_bytes() / 2) return;
  log::warning(
      "no prefix can be saved, since one snapshot of the recurrent state takes {}; raise "
      "--cache-dir-size",
      format_bytes(runner.state_bytes()));
}

Trail Prefixes::trail_of(const Weights& weights, Job& job, size_t length) {
  const Sequence& sequence = job.sequence();
  return {weights, sequence.depth, sequence.owner, sequence.tokens().first(length),
          job.images().digests()};
}

bool Prefixes::restore_some(Job& job, Scheduler& scheduler, MemoryGuard& guard) {
  std::optional<Restoration>& restoration = progress_[&job].restoration;
  const size_t wanted = job.sequence().reusable().size();
  if (!restoration) {
    restoration.emplace(std::vector{trail_of(identity_.weights, job, wanted),
                                    trail_of(identity_.sampled_weights, job, wanted)});
  }
  return restoration->step(job.sequence(), {folder_, runner_, scheduler, guard, checked_state_});
}

// No more than the folder holds, or a prefix would push out its own start.
void Prefixes::list(Job& job, size_t length, size_t last_snapshot, PrefixCache& cache) {
  const Sequence& sequence = job.sequence();
  const size_t page_bytes = std::max<size_t>(runner_.page_bytes(sequence.depth.loops), 1);
  size_t room = folder_.most_bytes();
  length =
      std::min(length, room / (runner_.plan().is_recurrent ? 2 : 1) / page_bytes * kPagePositions);
  if (length == 0) return;
  if (unsaved_.size() == kMostUnsavedPrefixes) unsaved_.pop_front();
  Unsaved prefix{trail_of(identity_.weights, job, length), sequence.depth.loops, {}};
  for (const PageId page : sequence.nodes().first(prefix.trail.pages())) {
    prefix.stamped_pages.emplace_back(page, cache.stamp(page));
  }
  room -= prefix.stamped_pages.size() * page_bytes;
  const auto tokens = sequence.tokens().first(std::min(length, last_snapshot));
  for (const KeptState& state : cache.snapshots_along(tokens, sequence.owner)) {
    if ((prefix.snapshots.size() + 1) * runner_.state_bytes() > room) break;
    prefix.snapshots.emplace_back(state.position, state.slot);
  }
  unsaved_.push_back(std::move(prefix));
}

void Prefixes::note_progress(Job& job, Scheduler& scheduler, bool is_urgent) {
  const Sequence& sequence = job.sequence();
  if (sequence.restoring || !is_worth_saving(job)) return;
  size_t& listed = progress_[&job].listed;
  const size_t in_full_pages = sequence.recorded() / kPagePositions * kPagePositions;
  const size_t due = std::max(listed, sequence.cached()) + (is_urgent ? 1 : kPositionsBetweenSaves);
  if ((is_urgent ? in_full_pages : sequence.recorded()) < due) return;
  listed = in_full_pages;
  // Most snapshots within a reply are soon outdated.
  list(job, listed, sequence.lease().landmarks.prompt_end(), scheduler.cache());
}

void Prefixes::note_end(Job& job, Scheduler& scheduler) {
  progress_.erase(&job);
  if (!is_worth_saving(job)) return;
  scheduler.record(job.sequence());
  const Lease& lease = job.sequence().lease();
  if (lease.state.slot) scheduler.cache().add_snapshot(lease, lease.state, Landmark::kBoundary);
  list(job, job.sequence().recorded(), SIZE_MAX, scheduler.cache());
}

bool Prefixes::is_held(const PageInputs& inputs) const {
  const auto is_it = [&](const PageWriter::Page& page) { return page.inputs == inputs; };
  return std::any_of(requested_.begin(), requested_.end(), is_it) || writer_.holds(inputs);
}

void Prefixes::note_request(Trail& trail, PageInputs inputs, size_t index) {
  requested_.push_back(
      {std::move(inputs), index == 0 ? "" : PageFolder::name_of(trail.page(index - 1)), {}});
}

void Prefixes::request_page(Unsaved& prefix, const PrefixCache& cache) {
  const size_t index = prefix.next++;
  const auto [page, stamp] = prefix.stamped_pages[index];
  PageInputs inputs = prefix.trail.page(index);
  if (is_held(inputs)) {
    if (prefix.next == prefix.stamped_pages.size()) folder_.touch(inputs);
  } else if (const auto pages = cache.stamp(page) == stamp ? cache.pages_of(page) : std::nullopt) {
    runner_.request_page(*pages, prefix.loops);
    note_request(prefix.trail, std::move(inputs), index);
  } else {
    prefix.next = prefix.stamped_pages.size();
    std::erase_if(prefix.snapshots,
                  [&](const auto& snapshot) { return snapshot.first > index * kPagePositions; });
  }
}

void Prefixes::request_snapshot(Unsaved& prefix) {
  const auto [position, weak_slot] = *take_front(prefix.snapshots);
  PageInputs inputs = prefix.trail.snapshot(position);
  if (is_held(inputs)) {
    folder_.touch(inputs);
  } else if (const Slot slot = weak_slot.lock()) {
    runner_.request_state(*slot);
    note_request(prefix.trail, std::move(inputs), (position - 1) / kPagePositions);
  }
}

void Prefixes::request_next(const PrefixCache& cache) {
  Unsaved& prefix = unsaved_.front();
  if (prefix.next < prefix.stamped_pages.size()) {
    request_page(prefix, cache);
  } else if (prefix.snapshots.empty()) {
    unsaved_.pop_front();
  } else {
    request_snapshot(prefix);
  }
}

// Returns false if no page that was requested is here.
bool Prefixes::save_oldest(bool waits) {
  if (requested_.empty()) return false;
  std::optional<std::vector<std::byte>> state = runner_.take_page(waits);
  if (!state) return false;
  requested_.front().state = std::move(*state);
  writer_.add(std::move(requested_.front()));
  requested_.pop_front();
  return true;
}

void Prefixes::save_some(const PrefixCache& cache) {
  for (size_t i = 0; i < kMostPagesAtOnce && writer_.has_room(); ++i) {
    const bool requests = !unsaved_.empty() && requested_.size() < kMostRequestedPages &&
                          (requested_.empty() || !requested_.back().inputs.is_snapshot);
    if (requests) request_next(cache);
    if (!save_oldest(/*waits=*/false) && !requests) return;
  }
}

void Prefixes::save_all(const PrefixCache& cache) {
  while (has_unsaved()) {
    writer_.wait_for_room();
    if (!save_oldest(/*waits=*/true)) request_next(cache);
  }
}

void Prefixes::forget_unsaved() {
  progress_.clear();
  unsaved_.clear();
  requested_.clear();
}

}  // namespace lathe::saved
