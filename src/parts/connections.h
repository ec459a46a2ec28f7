#pragma once

#include "device/stream_mixing.h"
#include "parts/part.h"

namespace lathe {

// An RMS norm of each residual stream apart. Its gain is as wide as all of them.
class StreamNorm {
 public:
  StreamNorm(const NormWeights& weights, size_t streams, Device& device);

  void apply(Device& device, Rows from, Rows to) const {
    device.stream_mixing().normalize(from, gains_.rows, epsilon_, to);
  }

 private:
  Constant gains_;
  float epsilon_;
};

// Hyper-connections of low rank: the input is the mean of the normalised streams, with a gate for
// each channel of each, and every stream gains a share of the output.
struct GatedConnection : Connection {
  size_t streams = 0;
  size_t rank = 0;
  NormWeights norm;
  LinearWeights down;
  LinearWeights up;
  LinearWeights shares;  // absent in a model's last mix

  std::unique_ptr<LoadedConnection> load(const PartLoader& loader) const override;
};

// Manifold-constrained hyper-connections (mHC): the input is a weighted sum of the streams. They
// pass through a matrix whose rows and columns sum to 1, and each gains a share of the output.
struct BalancedConnection : Connection {
  size_t streams = 0;
  float norm_epsilon = 0;
  Balancing balancing;
  LinearWeights logits;  // for the input's weights, for the shares, and for the matrix
  Weight scales;         // one for each of those three
  Weight bases;          // in a model's last mix, these three have only the input's part

  size_t outputs() const { return (2 + streams) * streams; }
  std::unique_ptr<LoadedConnection> load(const PartLoader& loader) const override;
};

}  // namespace lathe
