#pragma once

#include <cstddef>
#include <vector>

#include "base/memory.h"
#include "layers/pass.h"

namespace lathe {

// What a model keeps per position, as streams of f16 values. A page holds every stream for
// `kPagePositions` positions.
class CacheLayout {
 public:
  static constexpr size_t kValueBytes = 2;

  // Returns the stream's offset within a page, in bytes.
  size_t add_stream(size_t width);

  size_t page_bytes() const { return page_bytes_; }
  size_t bytes_per_position() const { return page_bytes_ / kPagePositions; }

 private:
  size_t page_bytes_ = 0;
};

// Where a row's state lives.
struct Place {
  std::byte* const* pages;  // of its sequence
  size_t position;
};

// The memory of all pages. A page costs nothing until it is first written.
class PagedCache {
 public:
  PagedCache(const CacheLayout& layout, size_t pages);

  // Makes the pass's copies and finds the place of each row, valid until the next call.
  std::vector<Place> begin(const Pass& pass);

 private:
  std::byte* address(PageId page) const;

  size_t page_bytes_;
  size_t page_count_;
  Pages memory_;
  std::vector<std::vector<std::byte*>> tables_;
};

}  // namespace lathe
