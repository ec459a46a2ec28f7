#pragma once

#include <span>
#include <vector>

#include "device/cache_layout.h"

namespace lathe {

// Where the pages and slots of a cache lie, in memory that a device provides and may alone touch.
class PagedCache : public KvCache {
 public:
  void bind(std::span<const PassSequence> sequences) override;

 protected:
  // A row's page table is `pages` entries of `parts()`, from `first` on.
  struct Table {
    size_t first;
    size_t pages;
  };

  // For `pages`, see `Device::new_cache`.
  PagedCache(CacheLayout layout, size_t loops, std::span<const size_t> pages);

  // The regions are the groups, and then the slots. Each must be placed once.
  size_t regions() const { return regions_.size(); }
  size_t region_of(uint32_t group) const { return group == kStateGroup ? regions() - 1 : group; }
  size_t region_bytes(size_t region) const;
  void place_region(size_t region, std::byte* memory) { regions_[region].memory = memory; }

  const CacheLayout& layout() const { return layout_; }
  size_t loops() const { return loops_; }
  std::byte* address(GroupPage page, size_t loop = 0) const;
  float* slot(PageId id) const { return reinterpret_cast<float*>(address({kStateGroup, id})); }
  std::vector<std::span<std::byte>> parts_of(const PageSlice& slice) const;

  // The rest is valid until the next `bind`.
  // One loop's part of a page, or null where a window has passed. A loop's follow the loop before.
  std::span<std::byte* const> parts() const { return parts_; }
  // Throws unless the row's own position has a page.
  Table table_of(size_t group, const Row& row) const;
  // Throws unless it has a stop.
  const StatePath& path_of(uint32_t sequence) const;

 private:
  struct Bound {
    Table table;  // of the first loop
    size_t loops;
  };
  struct Region {
    size_t pages = 0;
    std::byte* memory = nullptr;
    std::vector<Bound> sequences = {};
  };

  CacheLayout layout_;
  size_t loops_;
  std::vector<Region> regions_;
  std::vector<std::byte*> parts_;
  std::vector<StatePath> paths_;  // by sequence
};

}  // namespace lathe
