#include "device/cpu/cache.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace lathe {

CpuCache::CpuCache(const CacheLayout& layout, size_t loops, std::span<const size_t> pages,
                   bool will_fill)
    : PagedCache(layout, loops, pages) {
  for (size_t region = 0; region < regions(); ++region) {
    const bool is_huge = will_fill || region == region_of(kStateGroup);
    memory_.emplace_back(region_bytes(region),
                         is_huge ? LazyMemory::Size::kHuge : LazyMemory::Size::kSmall);
    place_region(region, memory_.back().data());
  }
}

std::vector<Place> CpuCache::locate(size_t group, std::span<const Row> rows) const {
  std::vector<Place> places;
  places.reserve(rows.size());
  for (const Row& row : rows) {
    const Table table = table_of(group, row);
    places.push_back({&parts()[table.first], table.pages, row.position});
  }
  return places;
}

float* CpuCache::logged(PageId id, size_t row, const State& state) const {
  if (row >= kMostLoggedRows) fail("a slot logs no more than {} drafts", kMostLoggedRows);
  return slot(id) + layout().state_bytes() / sizeof(float) + row * layout().logged_floats() +
         state.log_offset;
}

std::vector<StateWalk> CpuCache::walk(const State& state, std::span<const Row> rows,
                                      HostRows inputs) const {
  std::vector<StateWalk> walks;
  for (size_t row = 0; row < rows.size();) {
    const uint32_t sequence = rows[row].sequence;
    const StatePath& path = path_of(sequence);
    const float* start = path.from == kNoPage ? nullptr : slot(path.from) + state.offset;
    StateWalk& walk = walks.emplace_back(StateWalk{start, {}, path.replayed, row, {}});
    for (size_t step = 0; step < path.replayed; ++step)
      walk.inputs.push_back(logged(path.from, step, state));
    for (; row < rows.size() && rows[row].sequence == sequence; ++row)
      walk.inputs.push_back(inputs[row]);
    for (const StatePath::Stop& stop : path.stops)
      walk.stops.push_back({stop.steps, slot(stop.slot) + state.offset});
    const auto [kept, last] = path.stops.back();
    for (size_t step = kept; step < walk.inputs.size(); ++step)
      std::copy_n(walk.inputs[step], state.input_floats, logged(last, step - kept, state));
  }
  return walks;
}

void CpuCache::copy(const PageCopy& copy) {
  const size_t bytes = copy.loops * layout().loop_bytes(copy.group);
  if (bytes > 0)
    std::memmove(address({copy.group, copy.to}), address({copy.group, copy.from}), bytes);
}

void CpuCache::release(GroupPage page) {
  memory_[region_of(page.group)].release(
      {address(page), loops() * layout().loop_bytes(page.group)});
}

std::vector<std::byte> CpuCache::read(const PageSlice& slice) const {
  std::vector<std::byte> bytes;
  bytes.reserve(layout().bytes_of(slice));
  for (const std::span<std::byte> part : parts_of(slice))
    bytes.insert(bytes.end(), part.begin(), part.end());
  return bytes;
}

void CpuCache::write(const PageSlice& slice, std::span<const std::byte> bytes) {
  for (const std::span<std::byte> part : parts_of(slice)) {
    std::copy_n(bytes.begin(), part.size(), part.begin());
    bytes = bytes.subspan(part.size());
  }
}

}  // namespace lathe
