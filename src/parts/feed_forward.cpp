#include "parts/feed_forward.h"

#include <cmath>

namespace lathe {
namespace {

class LoadedFeedForward final : public LoadedPart {
 public:
  LoadedFeedForward(const GatedFeedForward& part, const PartLoader& loader)
      : hidden_(part.hidden),
        activation_(part.activation),
        gate_(loader.linear(part.gate)),
        up_(loader.linear(part.up)),
        down_(loader.linear(part.down)),
        hidden_norm_(loader.norm(part.hidden_norm)) {}

  void add_to(Branch& branch) override { add_to(branch, branch.input(), branch.output()); }

  // With `logits`, each row's result is scaled by the sigmoid of its own.
  void add_to(Branch& branch, const Input& input, Rows out, Rows logits = {}) const {
    const Rows hidden = branch.batch.scratch(hidden_);
    branch.device.project_gated(input, *gate_, *up_, activation_, hidden);
    if (logits.width != 0) branch.device.gate_heads(hidden, logits);
    branch.device.project({hidden, hidden_norm_.get()}, {{*down_, out, /*accumulates=*/true}});
  }

 private:
  size_t hidden_;
  GatedActivation activation_;
  std::unique_ptr<Linear> gate_, up_, down_;
  std::unique_ptr<Norm> hidden_norm_;
};

class LoadedPlainFeedForward final : public LoadedPart {
 public:
  LoadedPlainFeedForward(const PlainFeedForward& part, const PartLoader& loader)
      : hidden_(part.hidden),
        form_(part.form),
        up_(loader.linear(part.up)),
        down_(loader.linear(part.down)) {}

  void add_to(Branch& branch) override {
    const Rows hidden = branch.batch.scratch(hidden_);
    branch.device.project(branch.input(), {{*up_, hidden}});
    branch.device.gelu(form_, hidden);
    branch.add_product({hidden}, *down_);
  }

 private:
  size_t hidden_;
  Gelu form_;
  std::unique_ptr<Linear> up_, down_;
};

class LoadedMixture final : public LoadedPart {
 public:
  LoadedMixture(const MixtureOfExperts& part, const PartLoader& loader)
      : routed_(loader.device.load_experts(part.routed, loader.placement)),
        shared_gate_(loader.linear(part.shared_gate)) {
    if (part.shared) shared_.emplace(*part.shared, loader);
  }

  // The shared experts run while the chosen ones are being fetched.
  void add_to(Branch& branch) override {
    const Rows normalised = branch.normalised_input();
    const std::unique_ptr<Routes> routes =
        branch.device.route(*routed_, normalised, branch.batch.rows());
    const Rows logits = branch.batch.scratch(shared_gate_ ? 1 : 0);
    if (shared_gate_) branch.device.project({normalised}, {{*shared_gate_, logits}});
    if (shared_) shared_->add_to(branch, {normalised}, branch.output(), logits);
    branch.device.add_experts(*routed_, *routes, normalised, branch.output());
  }

 private:
  std::unique_ptr<Experts> routed_;
  std::unique_ptr<Linear> shared_gate_;
  std::optional<LoadedFeedForward> shared_;
};

// Each factor joins the scale that its expert's last matrix has anyway.
ExpertWeights with_factors(ExpertWeights experts, const std::vector<float>& factors) {
  for (size_t i = 0; i < factors.size(); ++i) experts.down.matrices[i].scale *= factors[i];
  return experts;
}

class LoadedExpertsBesideDense final : public LoadedPart {
 public:
  LoadedExpertsBesideDense(const ExpertsBesideDense& part, const PartLoader& loader)
      : dense_(part.dense, loader),
        routed_(loader.device.load_experts(with_factors(part.routed, part.expert_factors.values()),
                                           loader.placement)),
        before_router_(loader.norm(part.before_router.times(
            1 / std::sqrt(static_cast<float>(part.routed.router_matrix.inputs()))))),
        before_experts_(loader.norm(part.before_experts)),
        after_experts_(loader.norm(part.after_experts)),
        after_dense_(loader.norm(part.after_dense)) {}

  // The dense one runs while the chosen experts are being fetched.
  void add_to(Branch& branch) override {
    Device& device = branch.device;
    const Rows x = branch.input().rows;
    const Rows for_router = branch.batch.scratch(x.width);
    device.normalize(*before_router_, x, for_router);
    const std::unique_ptr<Routes> routes = device.route(*routed_, for_router);
    const Rows for_experts = branch.batch.scratch(x.width);
    device.normalize(*before_experts_, x, for_experts);

    const Rows sums = branch.batch.scratch(x.width);
    const auto join = [&](const Norm& after) {
      device.normalize(after, sums, sums);
      device.add(sums, branch.output());
    };
    device.clear(sums);
    dense_.add_to(branch, branch.input(), sums);
    join(*after_dense_);
    device.clear(sums);
    device.add_experts(*routed_, *routes, for_experts, sums);
    join(*after_experts_);
  }

 private:
  LoadedFeedForward dense_;
  std::unique_ptr<Experts> routed_;
  std::unique_ptr<Norm> before_router_, before_experts_, after_experts_, after_dense_;
};

}  // namespace

std::unique_ptr<LoadedPart> GatedFeedForward::load(PartLoader& loader) const {
  return std::make_unique<LoadedFeedForward>(*this, loader);
}

std::unique_ptr<LoadedPart> PlainFeedForward::load(PartLoader& loader) const {
  return std::make_unique<LoadedPlainFeedForward>(*this, loader);
}

std::unique_ptr<LoadedPart> MixtureOfExperts::load(PartLoader& loader) const {
  return std::make_unique<LoadedMixture>(*this, loader);
}

std::unique_ptr<LoadedPart> ExpertsBesideDense::load(PartLoader& loader) const {
  return std::make_unique<LoadedExpertsBesideDense>(*this, loader);
}

}  // namespace lathe
