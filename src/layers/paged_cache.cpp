#include "layers/paged_cache.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "base/arithmetic.h"
#include "base/error.h"

namespace lathe {

size_t CacheLayout::add_stream(size_t width) {
  return std::exchange(page_bytes_, page_bytes_ + width * kPagePositions * kValueBytes);
}

PagedCache::PagedCache(const CacheLayout& layout, size_t pages)
    : page_bytes_(layout.page_bytes()),
      page_count_(pages),
      memory_(checked_multiply(page_bytes_, pages).value_or(SIZE_MAX), Pages::Size::kSmall) {}

std::byte* PagedCache::address(PageId page) const {
  if (page >= page_count_) fail("page {} is outside a cache of {}", page, page_count_);
  return memory_.data() + page * page_bytes_;
}

std::vector<Place> PagedCache::begin(const Pass& pass) {
  for (const PageCopy& copy : pass.copies) {
    std::memmove(address(copy.to), address(copy.from), page_bytes_);
  }
  tables_.clear();
  for (const std::vector<PageId>& table : pass.page_tables) {
    std::transform(table.begin(), table.end(), std::back_inserter(tables_.emplace_back()),
                   [this](PageId page) { return address(page); });
  }
  std::vector<Place> places;
  places.reserve(pass.rows.size());
  for (const Row& row : pass.rows) {
    const std::vector<std::byte*>& table = tables_.at(row.sequence);
    if (row.position / kPagePositions >= table.size())
      fail("position {} has no page", row.position);
    places.push_back({table.data(), row.position});
  }
  return places;
}

}  // namespace lathe
