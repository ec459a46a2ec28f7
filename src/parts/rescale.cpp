#include "parts/rescale.h"

namespace lathe {
namespace {

class LoadedRescale final : public LoadedPart {
 public:
  explicit LoadedRescale(float factor) : factor_(factor) {}

  void add_to(Branch& branch) override {
    const Rows x = branch.batch.x;
    if (factor_ != 1) branch.device.scale(x, std::vector(x.count, factor_));
  }

 private:
  float factor_;
};

}  // namespace

std::unique_ptr<LoadedPart> Rescale::load(PartLoader& /*loader*/) const {
  return std::make_unique<LoadedRescale>(factor ? factor.values().front() : 1);
}

}  // namespace lathe
