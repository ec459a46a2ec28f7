#include "parts/connections.h"

#include <algorithm>

namespace lathe {
namespace {

class LoadedGatedConnection final : public LoadedConnection {
 public:
  LoadedGatedConnection(const GatedConnection& connection, const PartLoader& loader)
      : rank_(connection.rank),
        streams_(connection.streams),
        norm_(connection.norm, connection.streams, loader.device),
        down_(loader.linear(connection.down)),
        up_(loader.linear(connection.up)),
        shares_(loader.linear(connection.shares)) {}

  Mixed mix(Batch& batch) override {
    Device& device = batch.device;
    const Rows normalised = batch.scratch(batch.x.width);
    norm_.apply(device, batch.x, normalised);
    const Rows reduced = batch.scratch(rank_);
    const Mixed mixed{batch.scratch(batch.width()), batch.scratch(shares_ ? streams_ : 0)};
    if (shares_) {
      device.project({normalised}, {{*down_, reduced}, {*shares_, mixed.weights}});
    } else {
      device.project({normalised}, {{*down_, reduced}});
    }
    device.stream_mixing().mix_gated(normalised, *up_, reduced, mixed.weights, mixed.input);
    return mixed;
  }

 private:
  size_t rank_;
  size_t streams_;
  StreamNorm norm_;
  std::unique_ptr<Linear> down_, up_, shares_;
};

// A scale for each logit, and then the bases. Both are zero for logits that the connection lacks.
std::vector<float> scales_and_bases(const BalancedConnection& connection) {
  const std::vector<float> scales = connection.scales.values();
  const std::vector<float> bases = connection.bases.values();
  std::vector<float> both;
  for (size_t i = 0; i < bases.size(); ++i) {
    both.push_back(scales[std::min<size_t>(i / connection.streams, 2)]);
  }
  both.resize(connection.outputs());
  both.insert(both.end(), bases.begin(), bases.end());
  both.resize(2 * connection.outputs());
  return both;
}

class LoadedBalancedConnection final : public LoadedConnection {
 public:
  LoadedBalancedConnection(const BalancedConnection& connection, const PartLoader& loader)
      : streams_(connection.streams),
        projected_(connection.logits.matrix.outputs()),
        norm_epsilon_(connection.norm_epsilon),
        balancing_(connection.balancing),
        logits_(loader.linear(connection.logits)),
        affine_(loader.device, scales_and_bases(connection), connection.outputs()) {}

  // The norm has no gain, so it can follow the product.
  Mixed mix(Batch& batch) override {
    const Rows logits = batch.scratch(affine_.rows.width);
    const Rows input = batch.scratch(batch.width());
    if (projected_ < logits.width) batch.device.clear(logits);
    batch.device.project({batch.x}, {{*logits_, logits.columns(0, projected_)}});
    batch.device.stream_mixing().mix_balanced(batch.x, norm_epsilon_, affine_.rows, balancing_,
                                              logits, input);
    return {input, logits.columns(streams_, logits.width - streams_)};
  }

 private:
  size_t streams_;
  size_t projected_;
  float norm_epsilon_;
  Balancing balancing_;
  std::unique_ptr<Linear> logits_;
  Constant affine_;
};

}  // namespace

StreamNorm::StreamNorm(const NormWeights& weights, size_t streams, Device& device)
    : gains_(device, weights.gain.values(), weights.gain.inputs() / streams),
      epsilon_(weights.epsilon) {}

std::unique_ptr<LoadedConnection> GatedConnection::load(const PartLoader& loader) const {
  return std::make_unique<LoadedGatedConnection>(*this, loader);
}

std::unique_ptr<LoadedConnection> BalancedConnection::load(const PartLoader& loader) const {
  return std::make_unique<LoadedBalancedConnection>(*this, loader);
}

}  // namespace lathe
