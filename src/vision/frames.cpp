#include "vision/frames.h"

namespace lathe::vision {
namespace {

constexpr size_t kFrames = 2;

// A GGUF has a kernel for each frame. A folder has one, with the frames inside each channel.
Affine require_frame(Encoder& encoder, const Name& name, size_t frame) {
  const size_t width = encoder.tower.shape.width;
  const size_t side = encoder.tower.shape.patch;
  const std::vector shape{width, Image::kChannels, side, side};
  const Name weight = name.weight() + Name{frame == 0 ? "" : ".1", ""};
  if (encoder.manifest.checkpoint().container() == Container::kGguf) {
    return require_weight(encoder.manifest, weight, shape);
  }
  const auto of_frame = [frame](size_t length, size_t times) {
    return Order::slices(frame * length, length, kFrames * length, times);
  };
  encoder.rearranged[weight.gguf] = {of_frame(side, width * Image::kChannels), shape};
  Affine kernel =
      require_weight(encoder.manifest, weight, {width, Image::kChannels, kFrames, side, side});
  kernel.inputs = of_frame(side * side, Image::kChannels);
  return kernel;
}

}  // namespace

void require_two_frames(const Settings& settings) {
  const Name key{"", "vision_config.temporal_patch_size"};
  if (settings.count(key).value_or(kFrames) != kFrames)
    settings.refuse(key, "must be 2, the only one that lathe runs");
}

void declare_two_frames(const Name& name, Encoder& encoder) {
  TowerWeights& tower = encoder.tower;
  tower.patch = require_frame(encoder, name, 0);
  tower.second_frame = require_frame(encoder, name, 1);
  tower.patch.bias = encoder.manifest.require(name.bias(), {tower.shape.width});
}

}  // namespace lathe::vision
