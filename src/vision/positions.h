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

// The two ways in which a tower learns where a patch lies.
class PatchPositions {
 public:
  explicit PatchPositions(const TowerWeights& weights)
      : shape_(weights.shape), table_(weights.positions.values()) {}

  // Adds the cell's row of the table, which is resampled to the tile's patches.
  void add_learned(const kernels::Kernels& kernels, const Image& tile, Cell cell, float* out) const;
  // The cosines of the cell's RoPE angles, and then the sines.
  void write_angles(Cell cell, float* out) const;

 private:
  TowerShape shape_;
  std::vector<float> table_;
};

}  // namespace lathe::vision
