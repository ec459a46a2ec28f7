#include "device/paged_cache.h"

#include "base/error.h"

namespace lathe {

PagedCache::PagedCache(CacheLayout layout, size_t loops, std::span<const size_t> pages)
    : layout_(std::move(layout)), loops_(loops), regions_(layout_.groups() + 1) {
  for (size_t region = 0; region < pages.size(); ++region)
    regions_.at(region).pages = pages[region];
}

size_t PagedCache::region_bytes(size_t region) const {
  const size_t bytes = layout_.loop_bytes(region == layout_.groups() ? kStateGroup : region);
  return checked_multiply(bytes, loops_ * regions_[region].pages).value_or(SIZE_MAX);
}

std::byte* PagedCache::address(GroupPage page, size_t loop) const {
  const Region& region = regions_.at(region_of(page.group));
  if (page.id >= region.pages || loop >= loops_) {
    fail("loop {} of page {} is outside a cache of {}", loop, page.id, region.pages);
  }
  return region.memory + (page.id * loops_ + loop) * layout_.loop_bytes(page.group);
}

std::vector<std::span<std::byte>> PagedCache::parts_of(const PageSlice& slice) const {
  if (slice.slot != kNoPage) return {{address({kStateGroup, slice.slot}), layout_.state_bytes()}};
  std::vector<std::span<std::byte>> found;
  for (const Stream& stream : layout_.streams()) {
    const GroupPage page{static_cast<uint32_t>(stream.group), slice.pages.at(stream.group)};
    found.emplace_back(address(page, slice.loop) + stream.offset, stream.bytes * kPagePositions);
  }
  return found;
}

void PagedCache::bind(std::span<const PassSequence> sequences) {
  paths_.clear();
  for (const PassSequence& sequence : sequences) paths_.push_back(sequence.state);
  parts_.clear();
  for (uint32_t group = 0; group < layout_.groups(); ++group) {
    regions_[group].sequences.clear();
    for (const PassSequence& sequence : sequences) {
      const std::vector<PageId>& pages = sequence.pages.at(group);
      regions_[group].sequences.push_back({{parts_.size(), pages.size()}, sequence.depth.loops});
      for (size_t loop = 0; loop < sequence.depth.loops; ++loop) {
        for (const PageId page : pages)
          parts_.push_back(page == kNoPage ? nullptr : address({group, page}, loop));
      }
    }
  }
}

PagedCache::Table PagedCache::table_of(size_t group, const Row& row) const {
  const Bound& bound = regions_[group].sequences.at(row.sequence);
  const Table table{bound.table.first + row.loop * bound.table.pages, bound.table.pages};
  const size_t index = row.position / kPagePositions;
  if (index >= table.pages || row.loop >= bound.loops || parts_[table.first + index] == nullptr) {
    fail("position {} has no page for loop {}", row.position, row.loop);
  }
  return table;
}

const StatePath& PagedCache::path_of(uint32_t sequence) const {
  const StatePath& path = paths_.at(sequence);
  if (path.stops.empty()) fail("a sequence has no slot for its state");
  return path;
}

}  // namespace lathe
