#pragma once

#include <string>

#include "engine/runner.h"
#include "vision/vision.h"

namespace lathe::saved {

// What a page depends on, besides its inputs and depth.
struct Identity {
  std::string model;       // its files, its adapter's, and the cache's types
  std::string projector;   // counts only for pages that follow an image
  std::string arithmetic;  // the instruction set, and what this build computes with it
};

// Runs the model on a few rows, so its cache must not be in use yet. `vision` may be null.
Identity identify(Runner& runner, const Checkpoint& checkpoint, const vision::Vision* vision,
                  CacheTypes types);

}  // namespace lathe::saved
