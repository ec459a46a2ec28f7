#pragma once

#include <memory>
#include <vector>

#include "engine/run/stage.h"

namespace lathe {

// Consecutive stages that do their work within each call, as one stage. Each gets a thread and
// hands its results to the next, so all can work on different passes at once. They must share
// nothing, and have room for all their pages. `layout` is that of all their layers.
std::unique_ptr<Stage> chain_stages(std::vector<std::unique_ptr<Stage>> stages, CacheLayout layout);

}  // namespace lathe
