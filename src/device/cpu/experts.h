#pragma once

#include <array>
#include <vector>

#include "device/cpu/router.h"

namespace lathe {

// A layer's experts without their router. A pass reads a chosen expert once, for all of its rows.
class ExpertMatrices {
 public:
  ExpertMatrices(Compute& compute, const ExpertWeights& weights, const Placement& placement);

  // Gate, up and down.
  const Matrices& stack(size_t index) const { return *std::array{&gate_, &up_, &down_}.at(index); }
  bool have_stored_rows() const {
    return !gate_.is_packed() && !up_.is_packed() && !down_.is_packed();
  }

  // Starts reading the chosen experts, if they are mapped: do other work before `add_to`.
  void fetch(Compute& compute, const CpuRoutes& routes);
  // Adds each row's weighted experts to `out`, in the order of their numbers.
  void add_to(Compute& compute, const CpuRoutes& routes, HostRows inputs, HostRows out) const;

 private:
  HostRows activate(Compute& compute, const CpuRoutes& routes, HostRows inputs) const;

  GatedActivation activation_;
  Matrices gate_, up_, down_;
  std::vector<float> gate_bias_, up_bias_, down_bias_;
  std::vector<bool> used_;
};

struct CpuExperts final : Experts {
  CpuExperts(Compute& compute, const ExpertWeights& weights, const Placement& placement)
      : router(compute, weights, placement), matrices(compute, weights, placement) {}

  Router router;
  ExpertMatrices matrices;
};

}  // namespace lathe
