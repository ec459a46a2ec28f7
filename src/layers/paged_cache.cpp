#include "layers/paged_cache.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace lathe {

size_t CacheLayout::add_stream(size_t bytes_per_position) {
  return std::exchange(loop_bytes_, loop_bytes_ + bytes_per_position * kPagePositions);
}

PagedCache::PagedCache(const CacheLayout& layout, size_t loops, size_t pages)
    : loop_bytes_(layout.loop_bytes()),
      loops_(loops),
      page_count_(pages),
      memory_(checked_multiply(loop_bytes_, loops * pages).value_or(SIZE_MAX),
              Pages::Size::kSmall) {}

std::byte* PagedCache::address(PageId page) const {
  if (page >= page_count_) fail("page {} is outside a cache of {}", page, page_count_);
  return memory_.data() + page * loops_ * loop_bytes_;
}

void PagedCache::copy(std::span<const PageCopy> copies) {
  for (const PageCopy& each : copies) {
    std::memmove(address(each.to), address(each.from), each.loops * loop_bytes_);
  }
}

std::vector<Place> PagedCache::begin(const Pass& pass) {
  copy(pass.copies);
  return locate(pass);
}

std::vector<Place> PagedCache::locate(const Pass& pass) {
  tables_.clear();
  for (const PassSequence& sequence : pass.sequences) {
    std::vector<std::byte*>& table = tables_.emplace_back();
    for (size_t loop = 0; loop < std::min(sequence.depth.loops, loops_); ++loop) {
      for (const PageId page : sequence.pages) table.push_back(address(page) + loop * loop_bytes_);
    }
  }
  std::vector<Place> places;
  places.reserve(pass.rows.size());
  for (const Row& row : pass.rows) {
    const size_t pages = pass.sequences.at(row.sequence).pages.size();
    const std::vector<std::byte*>& table = tables_[row.sequence];
    if (row.position / kPagePositions >= pages || row.loop * pages >= table.size()) {
      fail("position {} has no page for loop {}", row.position, row.loop);
    }
    places.push_back({&table[row.loop * pages], pages, row.position});
  }
  return places;
}

}  // namespace lathe
