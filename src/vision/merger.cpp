#include "vision/merger.h"

#include <memory>

namespace lathe::vision {

Projector load_merger(const MergerWeights& weights, Device& owner) {
  const size_t width = weights.norm.outputs;
  const std::shared_ptr<Norm> norm =
      weights.norm.weight ? load_norm(owner, weights.norm, weights.epsilon) : nullptr;
  const std::shared_ptr<Linear> first = load_linear(owner, weights.first);
  const std::shared_ptr<Linear> second = load_linear(owner, weights.second);
  return [=](Device& device, Rows groups, Rows out) {
    if (norm) device.normalize(*norm, groups.reshaped(width), groups.reshaped(width));
    const std::unique_ptr<Buffer> memory = device.new_buffer();
    const Rows hidden = memory->reserve(groups.count, groups.width);
    device.project({groups}, {{*first, hidden}});
    device.gelu(Gelu::kExact, hidden);
    device.project({hidden}, {{*second, out}});
  };
}

}  // namespace lathe::vision
