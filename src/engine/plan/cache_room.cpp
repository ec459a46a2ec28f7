// The part of `Plan` that sizes the KV cache.
#include <algorithm>

#include "base/arithmetic.h"
#include "engine/plan/plan.h"

namespace lathe {
namespace {

constexpr size_t kSmallestDefaultContext = 2048;
constexpr size_t kMostUsualFurtherBytes = size_t{8} << 30;
constexpr size_t kMostSnapshots = 512;

// A window may begin and end within a page, and passes under way write ahead of it.
size_t window_pages(const Plan& plan, size_t window, size_t sequences) {
  const size_t ahead = divide_up(plan.batch_size * plan.pipeline.most_passes(), kPagePositions);
  return sequences * (divide_up(window, kPagePositions) + 2) + ahead;
}

}  // namespace

// Each further request may leave most of its last page empty.
size_t Plan::context_pages() const {
  return divide_up(context_size, kPagePositions) + parallel - 1;
}

size_t Plan::cache_bytes(size_t tokens) const {
  size_t bytes = 0;
  for (size_t group = 0; group < cache.groups(); ++group) {
    const size_t most = group == 0 ? SIZE_MAX : window_pages(*this, cache.window(group), 1);
    bytes += std::min(divide_up(tokens, kPagePositions), most) * cache.loop_bytes(group);
  }
  return bytes * depths.usual().loops + 2 * cache.slot_bytes();
}

size_t Plan::tokens_within(size_t bytes) const {
  return largest_passing(0, INT32_MAX, [&](size_t tokens) { return cache_bytes(tokens) <= bytes; });
}

SchedulerLimits Plan::limits() const {
  SchedulerLimits limits{context_pages(),  batch_size,    max_readouts, parallel,
                         depths.shifted(), further_pages, pipeline};
  for (size_t group = 1; group < cache.groups(); ++group) {
    const size_t window = cache.window(group);
    limits.windows.push_back(
        {window, std::min(window_pages(*this, window, parallel), limits.pages)});
  }
  if (is_recurrent) limits.states = {snapshots + 2 * parallel + pipeline.most_passes(), snapshots};
  limits.repeats_last_row = draft.is_head && !draft.is_assistant && !is_recurrent;
  return limits;
}

std::vector<size_t> Plan::pages() const {
  std::vector<size_t> counts{context_pages() + further_pages};
  for (const WindowLimit& group : limits().windows) counts.push_back(group.pages + further_pages);
  if (is_recurrent) counts.push_back(limits().states.slots);
  return counts;
}

// A full cache may take half of the memory that the weights leave, which a draft model's shares.
size_t default_context(const Plan& plan, size_t trained) {
  const auto own = static_cast<double>(std::max<size_t>(plan.cache_bytes_per_token, 1));
  const double own_share = own / (own + plan.draft.cache_bytes_per_token);
  const size_t fits = plan.tokens_within(static_cast<size_t>(own_share / 2 * plan.spare_bytes()));
  return std::min(trained, std::max(fits / 1024 * 1024, kSmallestDefaultContext));
}

// Snapshots get most of the budget: the context's own room also keeps pages, but none of them.
void plan_further_room(Plan& plan, std::optional<size_t> cache_bytes) {
  // Memory that earlier conversations took from mapped weights would be paid for in disk reads.
  const size_t spare = plan.spare_bytes() - std::min(plan.spare_bytes(), plan.weights.mapped_bytes);
  size_t bytes = cache_bytes ? std::min(*cache_bytes, plan.available_bytes)
                             : std::min(spare / 4, kMostUsualFurtherBytes);
  // A rank may have no states, or no streams.
  const auto fitting = [](size_t room, size_t each) {
    return each == 0 ? UINT32_MAX : room / each;
  };
  if (plan.is_recurrent) {
    plan.snapshots = std::clamp(fitting(bytes / 4 * 3, plan.cache.slot_bytes()),
                                cache_bytes ? 0 : kLeastUsualSnapshots, kMostSnapshots);
    bytes -= std::min(bytes, plan.snapshots * plan.cache.slot_bytes());
  }
  plan.further_pages = fitting(bytes, plan.cache_bytes_per_token * kPagePositions);
  if (!cache_bytes)
    plan.further_pages = std::min(plan.further_pages, kUsualFurtherContexts * plan.context_pages());
}

}  // namespace lathe
