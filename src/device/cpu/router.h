#pragma once

#include <cstdint>
#include <vector>

#include "device/cpu/grouped.h"
#include "device/cpu/linear.h"
#include "device/expert_table.h"

namespace lathe {

// Which rows go to which experts.
struct CpuRoutes final : Routes {
  struct Visit {
    uint32_t row;
    float weight;
  };

  std::vector<RowGroup> groups;  // of visits, one for each chosen expert, in their order
  std::vector<Visit> visits;
};

class Router {
 public:
  Router(Compute& compute, const ExpertWeights& weights, const Placement& placement);

  CpuRoutes route(Compute& compute, const CpuInput& input, std::span<const Row> rows = {}) const;

 private:
  std::vector<uint32_t> choose(const kernels::Kernels& kernels, std::span<float> scores,
                               std::span<const uint32_t> listed) const;

  RouterSettings settings_;
  CpuLinear linear_;
  std::vector<float> bias_;
  ExpertTable table_;
};

}  // namespace lathe
