#pragma once

#include <vector>

#include "layers/router.h"

namespace lathe {

struct ExpertWeights {
  Weight router;
  Weight router_bias;
  WeightStack gate, up, down;
};

// A layer's routed experts, each a gated feed-forward. A pass reads a chosen one once, for all of
// its rows.
class Experts {
 public:
  Experts(Compute& compute, const RouterSettings& settings, Activation activation,
          const ExpertWeights& weights);

  // Also starts reading the chosen experts, if they are mapped: do other work before `add_to`.
  Routes route(Compute& compute, Rows inputs);
  // Adds each row's weighted experts to `out`, in the order of their numbers.
  void add_to(Compute& compute, const Routes& routes, Rows inputs, Rows out) const;

 private:
  Rows activate(Compute& compute, const Routes& routes, Rows inputs) const;

  Activation activation_;
  Router router_;
  Matrices gate_, up_, down_;
  std::vector<bool> used_;
};

}  // namespace lathe
