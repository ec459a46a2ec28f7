#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "engine/later_ranks.h"
#include "layers/paged_cache.h"

namespace lathe {

// The cache's pages as one process would hold them, however the layers are shared out.
class WholePages {
 public:
  // `later` may be null.
  WholePages(PagedCache& own, LaterRanks* later);

  size_t loop_bytes() const { return loop_bytes_; }
  void copy(std::span<const PageCopy> copies);
  // `state` is the page's first loops.
  void write(PageId page, std::span<const std::byte> state);

  // Reading takes two steps, so that it need not wait for the passes that are under way.
  void request(PageId page, size_t loops);
  // The oldest page that was requested, as it was then. Nothing if it is not here, unless it
  // `waits`.
  std::optional<std::vector<std::byte>> take(bool waits);
  void forget_requests() { requested_.clear(); }

 private:
  template <class Move>
  void for_each_part(size_t loops, const Move& move) const;

  PagedCache& own_;
  LaterRanks* later_;
  size_t loop_bytes_;
  std::deque<std::vector<std::byte>> requested_;  // this process's part of each
};

}  // namespace lathe
