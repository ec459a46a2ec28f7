#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "engine/later_ranks.h"
#include "engine/plan.h"
#include "engine/prefix_cache.h"

namespace lathe {

// A page takes memory when it is first written, and the system answers a shortage by killing the
// process. So this asks first, and frees unused pages if too little is left.
class MemoryGuard {
 public:
  // An empty `available` asks the machine.
  MemoryGuard(PagedCache& memory, const Plan& plan, std::function<size_t()> available,
              LaterRanks* later = nullptr);

  // What it leaves free for working memory, requests and other programs.
  static size_t margin(const Plan& plan);

  // Whether the pages may be written. Copies from unused pages must have been made.
  bool allows(const Pass& pass, PrefixCache& cache);
  bool allows(PageId page, size_t loops, PrefixCache& cache);

 private:
  bool commit(const std::map<PageId, size_t>& loops_by_page, PrefixCache& cache);
  uint8_t& committed_loops(PageId page);

  PagedCache& memory_;
  std::function<size_t()> available_;
  LaterRanks* later_;
  size_t margin_;
  std::vector<uint8_t> committed_loops_;  // by page
};

}  // namespace lathe
