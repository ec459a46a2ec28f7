#include "parts/renormalise.h"

namespace lathe {
namespace {

class LoadedRenormalise final : public LoadedPart {
 public:
  explicit LoadedRenormalise(std::unique_ptr<Norm> norm) : norm_(std::move(norm)) {}

  void add_to(Branch& branch) override {
    branch.device.normalize(*norm_, branch.batch.x, branch.batch.x);
  }

 private:
  std::unique_ptr<Norm> norm_;
};

}  // namespace

std::unique_ptr<LoadedPart> Renormalise::load(PartLoader& loader) const {
  return std::make_unique<LoadedRenormalise>(loader.norm(norm));
}

}  // namespace lathe
