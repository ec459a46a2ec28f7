#pragma once

#include <cstdint>
#include <vector>

#include "layers/grouped.h"
#include "layers/linear.h"

namespace lathe {

struct RouterSettings {
  enum class Gating { kSoftmax, kSigmoid };

  size_t experts = 0;
  size_t chosen = 0;  // for each row
  Gating gating = Gating::kSoftmax;
  bool normalises = false;  // the chosen weights are made to sum to 1
  float scale = 1;          // and then multiplied by this
};

// Which rows go to which experts.
struct Routes {
  struct Visit {
    uint32_t row;
    float weight;
  };

  std::vector<RowGroup> groups;  // of visits, one for each chosen expert, in their order
  std::vector<Visit> visits;
};

class Router {
 public:
  // `bias` may be absent. It sways the choice, but not the weights.
  Router(Compute& compute, const RouterSettings& settings, const Weight& matrix,
         const Weight& bias);

  Routes route(Compute& compute, Rows inputs) const;

 private:
  std::vector<uint32_t> choose(const kernels::Kernels& kernels, std::span<float> scores) const;

  RouterSettings settings_;
  Linear linear_;
  std::vector<float> bias_;
};

}  // namespace lathe
