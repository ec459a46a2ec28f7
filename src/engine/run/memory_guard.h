#pragma once

#include <map>

#include "engine/memory_account.h"
#include "engine/run/runner.h"
#include "engine/schedule/scheduler.h"

namespace lathe {

// A page takes memory when it is first written, and the system answers a shortage by killing the
// process. So this asks each stage first, and frees unused pages if one has too little left.
class MemoryGuard {
 public:
  explicit MemoryGuard(const Runner& runner, MemoryAccount* account = nullptr);

  // Whether the pages may be written. Copies from unused pages must have been made.
  // A pass gives up its snapshots before it is refused.
  bool allows(ScheduledPass& scheduled, PrefixCache& cache);
  bool allows(const Slot& slot, PrefixCache& cache) {
    return commit({{{kStateGroup, *slot}, 1}}, cache);
  }
  bool allows(std::span<const PageId> pages_by_group, size_t loops, PrefixCache& cache);

 private:
  using Loops = std::map<GroupPage, size_t>;

  bool commit(const Loops& written, PrefixCache& cache);

  std::span<const std::unique_ptr<Stage>> stages_;
  const DraftFootprint& draft_;
  MemoryAccount* account_;  // of the last stage, if that is in RAM
  double held_ = 0;         // by that stage
  Loops committed_;
};

}  // namespace lathe
