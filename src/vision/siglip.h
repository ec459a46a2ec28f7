#pragma once

#include "vision/tower_weights.h"

// SigLIP, a tower for square tiles that several families build on.
namespace lathe::vision {

inline const Name kTileSideKey{"vision.image_size", "vision_config.image_size"};

size_t read_tile_side(const Settings& settings);
// All but the merge. Folders leave out what equals their config class's defaults, given as `usual`.
TowerShape read_siglip_shape(const Settings& settings, const TowerShape& usual);
void declare_siglip(Manifest& manifest, TowerWeights& tower);

}  // namespace lathe::vision
