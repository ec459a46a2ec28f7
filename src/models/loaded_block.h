#pragma once

#include <functional>

#include "parts/part.h"

namespace lathe {

class LoadedBlock {
 public:
  // No part after `stores_last`, which may be in another block, keeps anything in the cache.
  LoadedBlock(const Block& block, PartLoader& loader, const Part* stores_last);

  // `poll` is called before each part.
  void run(Batch& batch, const std::function<void()>& poll) const;

 private:
  struct LoadedResidual {
    std::unique_ptr<Norm> before;
    std::unique_ptr<LoadedPart> part;
    std::unique_ptr<Norm> after;
    std::unique_ptr<LoadedConnection> connection;
    bool stores_last;
  };

  std::vector<LoadedResidual> residuals_;
};

}  // namespace lathe
