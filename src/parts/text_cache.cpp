#include "parts/text_cache.h"

#include <array>
#include <bit>

namespace lathe {

void TextCache::bind(const CacheLayout& layout, std::span<const Row> rows) {
  for (const Row& row : rows) {
    if (row.sequence == lengths_.size()) lengths_.push_back(0);
    if (row.sequence + size_t{1} != lengths_.size() || row.position != lengths_.back()++)
      fail("an encoder reads only whole texts");
  }
  std::vector<PassSequence> sequences;
  size_t used = 0;
  for (const uint32_t length : lengths_) {
    std::vector<PageId> pages(divide_up(length, kPagePositions));
    for (PageId& page : pages) page = used++;
    sequences.push_back({{std::move(pages)}, {}});
  }
  if (!cache_ || used > pages_) {
    cache_.reset();
    pages_ = std::bit_ceil(used);
    cache_ = device_.new_cache(layout, 1, std::array{pages_}, /*will_fill=*/true);
  }
  cache_->bind(sequences);
}

Places TextCache::places(const CacheLayout& layout, std::span<const Row> rows) {
  if (lengths_.empty()) bind(layout, rows);
  return {*cache_, rows};
}

}  // namespace lathe
