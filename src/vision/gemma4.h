#pragma once

#include "vision/encoder.h"

// What Gemma 4's two encoders share.
namespace lathe::vision::gemma4 {

inline const Name kPoolingKey{"vision.projector.scale_factor", "vision_config.pooling_kernel_size"};
inline const Name kEpsilonKey{"vision.attention.layer_norm_epsilon", "vision_config.rms_norm_eps"};

// The sides of a patch in pixels, and of the patches that make one row.
struct Sides {
  size_t patch;
  size_t pooling;
};
Sides read_sides(const Settings& settings);

// It has no weights yet, and leaves out any that are for sound.
Encoder begin_encoder(const Checkpoint& checkpoint);

// A folder's matrix takes a patch pixel by pixel, and the tower's and a GGUF's channel by channel.
Order pixel_order(const Encoder& encoder);
// `table` has `length` rows for the patches' columns, and as many for their rows, in this order.
void take_positions(const Weight& table, size_t length, const Order& order, TowerWeights& tower);
// The last matrix, which takes rows as wide as the tower.
Affine require_projection(Encoder& encoder);
// For a tower that has its positions. Gives the scale at which the publisher hands it pixels.
PixelScale declare_cutter(const Sides& sides, Encoder& encoder);

}  // namespace lathe::vision::gemma4
