#include "vision/merger.h"

#include <memory>

namespace lathe::vision {

Projector load_merger(const MergerWeights& weights, Device& owner) {
  const size_t width = weights.norm.outputs;
  const std::shared_ptr<Norm> norm = load_norm(owner, weights.norm, weights.epsilon);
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

void add_means(Device& device, Rows groups, float factor, Rows sums) {
  const Rows patches = groups.reshaped(sums.width);
  const auto members = static_cast<uint32_t>(groups.width / sums.width);
  std::vector<RowMove> shares(patches.count);
  for (uint32_t patch = 0; patch < shares.size(); ++patch) {
    const uint32_t group = patch / members;
    shares[patch] = {patch, group, factor / members};
  }
  device.add_rows(patches, shares, sums);
}

}  // namespace lathe::vision
