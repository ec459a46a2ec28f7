#include "engine/memory_guard.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/machine.h"

namespace lathe {
namespace {

constexpr size_t kMarginShare = 32;  // of what was free at the start
constexpr size_t kLargestMargin = size_t{2} << 30;

}  // namespace

MemoryGuard::MemoryGuard(PagedCache& memory, const Plan& plan, std::function<size_t()> available,
                         LaterRanks* later)
    : memory_(memory), available_(std::move(available)), later_(later), margin_(margin(plan)) {
  if (!available_) available_ = machine::available_memory;
}

size_t MemoryGuard::margin(const Plan& plan) {
  return std::min(plan.available_bytes / kMarginShare, kLargestMargin);
}

uint8_t& MemoryGuard::committed_loops(PageId page) {
  if (page >= committed_loops_.size()) committed_loops_.resize(page + size_t{1});
  return committed_loops_[page];
}

bool MemoryGuard::allows(const Pass& pass, PrefixCache& cache) {
  std::map<PageId, size_t> written;
  for (const Row& row : pass.rows) {
    const PassSequence& sequence = pass.sequences[row.sequence];
    written[sequence.pages[row.position / kPagePositions]] = sequence.depth.loops;
  }
  return commit(written, cache);
}

bool MemoryGuard::allows(PageId page, size_t loops, PrefixCache& cache) {
  return commit({{page, loops}}, cache);
}

bool MemoryGuard::commit(const std::map<PageId, size_t>& loops_by_page, PrefixCache& cache) {
  size_t needed = 0;  // loops of pages
  for (const auto& [page, loops] : loops_by_page) {
    needed += loops - std::min<size_t>(loops, committed_loops(page));
  }
  if (needed == 0) return true;
  size_t own_bytes = available_();
  size_t later_loops = later_ == nullptr ? needed : later_->room(needed);
  while (own_bytes < needed * memory_.loop_bytes() + margin_ || later_loops < needed) {
    const std::optional<PageId> unused = cache.evict();
    if (!unused) return false;
    memory_.release(*unused);
    if (later_ != nullptr) later_->release_page(*unused);
    const size_t freed = std::exchange(committed_loops(*unused), 0);
    own_bytes += freed * memory_.loop_bytes();
    later_loops += freed;
  }
  for (const auto& [page, loops] : loops_by_page) {
    committed_loops(page) = std::max<size_t>(loops, committed_loops(page));
  }
  return true;
}

}  // namespace lathe
