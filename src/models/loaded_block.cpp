#include "models/loaded_block.h"

namespace lathe {

LoadedBlock::LoadedBlock(const Block& block, PartLoader& loader, const Part* stores_last) {
  for (const auto& [before, part, after, connection] : block) {
    residuals_.push_back({loader.norm(before), part->load(loader), loader.norm(after),
                          connection ? connection->load(loader) : nullptr,
                          part.get() == stores_last});
  }
}

void LoadedBlock::run(Batch& batch, const std::function<void()>& poll) const {
  for (const LoadedResidual& residual : residuals_) {
    poll();
    Branch branch(batch, residual.before.get(), residual.after.get(), residual.stores_last,
                  residual.connection.get());
    residual.part->add_to(branch);
    branch.join();
  }
}

}  // namespace lathe
