#include "parts/borrowed_attention.h"

namespace lathe {
namespace {

class LoadedBorrowedAttention final : public LoadedAttention {
 public:
  // A window counts the row's own position.
  LoadedBorrowedAttention(const BorrowedAttention& part, PartLoader& loader)
      : LoadedAttention(part, loader) {
    if (softmax_.window > 1) --softmax_.window;
  }

 private:
  void attend(Branch& branch, Rows queries) override {
    std::vector<Row> earlier(branch.batch.rows().begin(), branch.batch.rows().end());
    for (Row& row : earlier) --row.position;
    branch.device.attend(cached_, branch.batch.places_of(earlier), softmax_, queries, queries);
  }
};

}  // namespace

std::unique_ptr<LoadedPart> BorrowedAttention::load(PartLoader& loader) const {
  return std::make_unique<LoadedBorrowedAttention>(*this, loader);
}

}  // namespace lathe
