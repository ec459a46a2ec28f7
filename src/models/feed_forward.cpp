#include "models/feed_forward.h"

namespace lathe {

void add_branch(Compute& compute, const LinearInput& input, const Linear& linear,
                const RmsNorm& norm, Rows x) {
  if (!norm) return project(compute, input, {{linear, x, /*accumulate=*/true}});
  const Rows branch = reserve_rows(compute.partial_results, x.count, x.width);
  project(compute, input, {{linear, branch}});
  compute.pool.for_each(x.count, [&](size_t row, size_t /*thread*/) {
    norm.apply(compute.kernels, branch[row], branch[row]);
    compute.kernels.add(x[row], branch[row], x.width, x[row]);
  });
}

FeedForward::FeedForward(Compute& compute, const DecoderSettings& settings,
                         const FeedForwardWeights& weights)
    : activation_(settings.activation),
      norm_(weights.norm, settings.epsilon),
      sub_norm_(weights.sub_norm, settings.ternary.sub_norm_epsilon),
      output_norm_(weights.output_norm, settings.epsilon) {
  if (weights.gate.matrix) {
    dense_.emplace(Dense{{compute, weights.gate}, {compute, weights.up}, {compute, weights.down}});
  }
  if (weights.experts) {
    experts_.emplace(compute, settings.experts->router, activation_, *weights.experts);
  }
}

void FeedForward::add_to(Compute& compute, Workspace& workspace, Rows x) {
  if (!experts_) return add_dense(compute, workspace, {x, &norm_}, x);
  const Rows inputs = reserve_rows(workspace.normalised, x.count, x.width);
  compute.pool.for_each(x.count, [&](size_t row, size_t /*thread*/) {
    norm_.apply(compute.kernels, x[row], inputs[row]);
  });
  const Routes routes = experts_->route(compute, inputs);
  if (dense_) add_dense(compute, workspace, {inputs}, x);
  experts_->add_to(compute, routes, inputs, x);
}

void FeedForward::add_dense(Compute& compute, Workspace& workspace, const LinearInput& input,
                            Rows x) const {
  const Rows hidden = reserve_rows(workspace.hidden, x.count, dense_->gate.outputs());
  project_gated(compute, input, dense_->gate, dense_->up, hidden, activation_);
  add_branch(compute, {hidden, sub_norm_.if_present()}, dense_->down, output_norm_, x);
}

}  // namespace lathe
