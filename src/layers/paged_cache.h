#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/memory.h"
#include "layers/pass.h"

namespace lathe {

using kernels::CacheType;

struct CacheTypes {
  CacheType keys = CacheType::kF16;
  CacheType values = CacheType::kF16;
};

// What one loop of a model keeps per position, as streams. A page holds `kPagePositions` positions
// of every stream, for one loop after another.
class CacheLayout {
 public:
  // Returns the stream's offset within its loop's part of a page.
  size_t add_stream(size_t bytes_per_position);

  size_t loop_bytes() const { return loop_bytes_; }
  size_t bytes_per_position() const { return loop_bytes_ / kPagePositions; }

 private:
  size_t loop_bytes_ = 0;
};

// Where a row's state lives.
struct Place {
  std::byte* const* pages;  // its loop's part of each page of its sequence
  size_t page_count;
  size_t position;

  Place loops_earlier(size_t loops) const {
    return {pages - loops * page_count, page_count, position};
  }
  // Its entry in a stream that is stored position by position.
  std::byte* entry(size_t stream_offset, size_t bytes_per_position) const {
    return pages[position / kPagePositions] + stream_offset +
           position % kPagePositions * bytes_per_position;
  }
};

// The memory of all pages. A page, or a loop's part of one, costs nothing until it is written.
class PagedCache {
 public:
  PagedCache(const CacheLayout& layout, size_t loops, size_t pages);

  // The place of each row, valid until the next call.
  std::vector<Place> locate(const Pass& pass);
  // Makes the pass's copies first.
  std::vector<Place> begin(const Pass& pass);
  void copy(std::span<const PageCopy> copies);

  size_t loop_bytes() const { return loop_bytes_; }
  // The part of a page that its first `loops` loops take.
  std::span<std::byte> contents(PageId page, size_t loops) const {
    return {address(page), loops * loop_bytes_};
  }
  // Its contents are lost, and it costs nothing until it is written again.
  void release(PageId page) { memory_.release(contents(page, loops_)); }

 private:
  std::byte* address(PageId page) const;

  size_t loop_bytes_;
  size_t loops_;
  size_t page_count_;
  Pages memory_;
  std::vector<std::vector<std::byte*>> tables_;  // by sequence, then loop, then page
};

}  // namespace lathe
