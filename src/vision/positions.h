#pragma once

#include <cstddef>
#include <vector>

#include "vision/tower_weights.h"

namespace lathe::vision {

// A patch's place in its tile.
struct Cell {
  size_t row;
  size_t column;
};

// Orders `count` channels of whole heads so that each pair has one channel in each half of its
// head.
Order rotary_order(const TowerShape& shape, size_t count);

// The two ways in which a tower learns where a patch lies.
class PatchPositions {
 public:
  PatchPositions(Device& device, const TowerWeights& weights)
      : shape_(weights.shape), table_(device, weights.positions.values(), shape_.width) {}

  // Adds to each row its cell's row of the table, which is resampled to the tile's patches.
  void add_learned(Device& device, const Image& tile, std::span<const Cell> cells, Rows out) const;
  // The cosines of each cell's RoPE angles, and then the sines.
  std::vector<float> angles(std::span<const Cell> cells) const;

 private:
  TowerShape shape_;
  Constant table_;
};

}  // namespace lathe::vision
