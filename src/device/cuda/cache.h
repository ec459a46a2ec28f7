#pragma once

#include "device/cuda/card.h"
#include "device/paged_cache.h"

namespace lathe::cuda {

// Its memory is taken whole at the start.
class CardCache final : public PagedCache {
 public:
  // The walks of a pass as the host sees them, and the same for a kernel.
  struct PassWalks {
    std::vector<Walk> walks;
    std::vector<Stop> stops;
    Walks on_card;
  };

  CardCache(Card& card, const CacheLayout& layout, size_t loops, std::span<const size_t> pages);

  void bind(std::span<const PassSequence> sequences) override;
  void copy(const PageCopy& copy) override;
  void release(GroupPage /*page*/) override {}
  std::vector<std::byte> read(const PageSlice& slice) const override;
  void write(const PageSlice& slice, std::span<const std::byte> bytes) override;

  // Valid until the next `bind`.
  std::vector<Location> locate(size_t group, std::span<const Row> rows) const;
  // One for each sequence among `rows`, which have one row of `inputs` each. Logs those of drafts.
  PassWalks walk(const State& state, std::span<const Row> rows, Rows inputs) const;

 private:
  Card& card_;
  std::vector<Memory> memory_;
  Area tables_;
};

inline const CardCache& cache_of(const Places& places) {
  return static_cast<const CardCache&>(places.cache);
}

}  // namespace lathe::cuda
