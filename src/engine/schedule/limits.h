#pragma once

#include <vector>

#include "engine/cache/snapshots.h"
#include "engine/cache/window_pages.h"
#include "engine/schedule/pipeline.h"

namespace lathe {

struct SchedulerLimits {
  size_t pages;  // enough for the longest sequence on its own
  size_t rows;
  size_t readouts;
  size_t sequences;
  bool shifted_loops = false;  // see `Looping::shifted`
  size_t further_pages = 0;    // see `PrefixCache`
  Pipeline pipeline = {};
  std::vector<WindowLimit> windows = {};  // of the cache's groups after the first
  StateLimit states = {};
  // A reused prefix's last position is computed again, to the same bits, for its hidden state.
  bool repeats_last_row = false;
};

}  // namespace lathe
