#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace lathe {

struct PooledLayer {
  LinearWeights linear;
  bool has_tanh = false;
};

// What a text's pooled state goes through: an embedding model's projections, or a reranker's
// classifier. Most embedding models have none.
using PooledHead = std::vector<PooledLayer>;

class LoadedPooledHead {
 public:
  LoadedPooledHead(const PooledHead& head, Device& device, size_t width);

  bool is_empty() const { return layers_.empty(); }
  size_t outputs() const { return layers_.empty() ? width_ : layers_.back().outputs; }
  // Both hold one text's values after another's.
  std::vector<float> apply(std::span<const float> states);

 private:
  struct Layer {
    std::unique_ptr<Linear> linear;
    size_t outputs;
    bool has_tanh;
    std::unique_ptr<Buffer> results;
  };

  Device& device_;
  size_t width_;
  std::unique_ptr<Buffer> states_;
  std::vector<Layer> layers_;
};

}  // namespace lathe
