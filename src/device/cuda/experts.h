#pragma once

#include "device/cuda/workshop.h"

namespace lathe::cuda {

// A layer's experts, whose router is on the card. Wherever they lie and wherever they run, a row
// gets the same bits: its experts are summed from zero in the order of their numbers, and then
// added.
class CardExperts : public Experts {
 public:
  virtual std::unique_ptr<Routes> route(Rows inputs, std::span<const Row> rows) = 0;
  virtual void add_to(const Routes& routes, Rows inputs, Rows out) const = 0;
};

// Experts that the placement keeps in RAM run on the CPU, or are streamed to the card for a pass
// that has enough rows.
std::unique_ptr<CardExperts> load_card_experts(Workshop& shop, const ExpertWeights& weights,
                                               const Placement& placement);

}  // namespace lathe::cuda
