#include "engine/run/memory_guard.h"

#include <algorithm>

namespace lathe {

MemoryGuard::MemoryGuard(const Runner& runner, MemoryAccount* account)
    : stages_(runner.stages()),
      draft_(runner.plan().draft),
      account_(runner.plan().layers.begin < runner.plan().layers.end ? account : nullptr) {}

bool MemoryGuard::allows(ScheduledPass& scheduled, PrefixCache& cache) {
  const Pass& pass = scheduled.pass;
  Loops written;
  for (const Row& row : pass.rows) {
    const PassSequence& sequence = pass.sequences[row.sequence];
    for (uint32_t group = 0; group < sequence.pages.size(); ++group) {
      written[{group, sequence.pages[group][row.position / kPagePositions]}] = sequence.depth.loops;
    }
  }
  for (const PassSequence& sequence : pass.sequences) {
    for (const StatePath::Stop& stop : sequence.state.stops) written[{kStateGroup, stop.slot}] = 1;
  }
  return commit(written, cache) || (scheduled.drop_snapshots() && allows(scheduled, cache));
}

bool MemoryGuard::allows(std::span<const PageId> pages_by_group, size_t loops, PrefixCache& cache) {
  Loops written;
  for (uint32_t group = 0; group < pages_by_group.size(); ++group)
    written[{group, pages_by_group[group]}] = loops;
  return commit(written, cache);
}

bool MemoryGuard::commit(const Loops& written, PrefixCache& cache) {
  std::vector<double> lacking(stages_.size());  // bytes, by stage
  const auto add = [&](GroupPage page, double loops) {
    for (size_t i = 0; i < stages_.size(); ++i)
      lacking[i] += loops * stages_[i]->layout().loop_bytes(page.group);
    if (draft_.is_head && page.group == 0)
      lacking[0] += loops * draft_.cache_bytes_per_token * kPagePositions;
  };
  const auto lacks_any = [&] { return *std::max_element(lacking.begin(), lacking.end()) > 0; };
  for (const auto& [page, loops] : written) add(page, loops - std::min(loops, committed_[page]));
  if (!lacks_any()) return true;

  const double wanted = lacking.back();
  for (size_t i = 0; i < stages_.size(); ++i) lacking[i] -= stages_[i]->room(lacking[i]);
  if (account_ != nullptr) {
    const size_t granted = account_->claim(static_cast<size_t>(held_), static_cast<size_t>(wanted));
    lacking.back() = std::max(lacking.back(), wanted - static_cast<double>(granted));
  }
  while (lacks_any()) {
    const std::vector<GroupPage> unused = cache.evict();
    if (unused.empty()) return false;
    for (const GroupPage page : unused) {
      for (const auto& stage : stages_) stage->release_page(page);
      const double before = lacking.back();
      add(page, -static_cast<double>(std::exchange(committed_[page], 0)));
      held_ -= before - lacking.back();
    }
  }
  for (const auto& [page, loops] : written) committed_[page] = std::max(loops, committed_[page]);
  held_ += wanted;
  return true;
}

}  // namespace lathe
