#pragma once

#include <span>
#include <vector>

#include "base/memory.h"
#include "device/cpu/kernels/kernels.h"
#include "device/device.h"
#include "device/host_rows.h"
#include "device/paged_cache.h"

namespace lathe {

// Where a row's state lives within one group.
struct Place {
  std::byte* const* pages;  // its loop's part of each page of its sequence
  size_t page_count;
  size_t position;

  Place loop_before() const { return {pages - page_count, page_count, position}; }
  kernels::CachedRows rows(const Stream& stream, size_t width) const {
    return {pages, {stream.offset, stream.type}, width};
  }
  float* floats(const Stream& stream) const {
    return reinterpret_cast<float*>(pages[position / kPagePositions] + stream.offset +
                                    position % kPagePositions * stream.bytes);
  }
};

// One sequence's way through one state in a pass; see `StatePath`.
struct StateWalk {
  struct Stop {
    size_t steps;  // may be 0
    float* state;  // to be written whole, and aligned for any vector
  };

  const float* start;                // null for zeros
  std::vector<const float*> inputs;  // by step
  size_t replayed;                   // the first steps, which give no output
  size_t first_row;                  // of the batch: that of the step after those
  std::vector<Stop> stops;           // in ascending order; drafts may follow the last
};

// A page, or a loop's part of one, costs nothing until it is written.
class CpuCache final : public PagedCache {
 public:
  CpuCache(const CacheLayout& layout, size_t loops, std::span<const size_t> pages, bool will_fill);

  void copy(const PageCopy& copy) override;
  void release(GroupPage page) override;
  std::vector<std::byte> read(const PageSlice& slice) const override;
  void write(const PageSlice& slice, std::span<const std::byte> bytes) override;

  // Valid until the next `bind`.
  std::vector<Place> locate(size_t group, std::span<const Row> rows) const;
  // One for each sequence among `rows`, which have one row of `inputs` each. Logs those of drafts.
  std::vector<StateWalk> walk(const State& state, std::span<const Row> rows, HostRows inputs) const;

 private:
  float* logged(PageId id, size_t row, const State& state) const;

  std::vector<LazyMemory> memory_;  // by region
};

inline std::vector<Place> locate(const Stream& stream, const Places& places) {
  return static_cast<const CpuCache&>(places.cache).locate(stream.group, places.rows);
}

}  // namespace lathe
