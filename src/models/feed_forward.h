#pragma once

#include <optional>

#include "models/decoder_weights.h"

namespace lathe {

// x += norm(linear * input), where the norm may be absent.
void add_branch(Compute& compute, const LinearInput& input, const Linear& linear,
                const RmsNorm& norm, Rows x);

// The second half of a block: a gated feed-forward, routed experts, or both.
class FeedForward {
 public:
  // Shared by all layers.
  struct Workspace {
    Scratch<float> normalised, hidden;
  };

  FeedForward(Compute& compute, const DecoderSettings& settings, const FeedForwardWeights& weights);

  void add_to(Compute& compute, Workspace& workspace, Rows x);

 private:
  struct Dense {
    Linear gate, up, down;
  };

  void add_dense(Compute& compute, Workspace& workspace, const LinearInput& input, Rows x) const;

  Activation activation_;
  RmsNorm norm_, sub_norm_, output_norm_;
  std::optional<Dense> dense_;
  std::optional<Experts> experts_;
};

}  // namespace lathe
