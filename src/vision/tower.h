#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "layers/attention.h"
#include "layers/linear.h"
#include "vision/positions.h"
#include "vision/tower_weights.h"

namespace lathe::vision {

// The most rows that one call of the tower takes: a whole number of every kernel's token tiles.
constexpr size_t kStepRows = 264;

struct PatchRange {
  size_t first;
  size_t count;
};

// A pre-norm transformer over the patches of one tile, in which every patch sees all others.
// Patches are numbered group by group, so that merging a group moves nothing.
class Tower {
 public:
  // One tile on its way through. It grows linearly with the patches.
  class State {
   public:
    // The tile's sides are whole groups, and it outlives the state.
    State(const Tower& tower, const Image& tile);

    size_t patches() const { return residual_.count; }

   private:
    friend class Tower;

    Rows allocate(size_t count, size_t width);

    const Image& tile_;
    std::vector<Pages> memory_;
    Rows residual_, queries_, angles_;                       // of all patches
    Rows pixels_, normed_, keys_, values_, mixed_, hidden_;  // of one step; their padding stays 0
    std::vector<std::byte*> pages_;                          // one block's keys and values
  };

  Tower(Compute& compute, const TowerWeights& weights, bool int8);

  const TowerShape& shape() const { return shape_; }

  // Every patch goes through `embed`, then through `store` and `mix` of each block in turn. No
  // patch starts one of these before all have finished the one before.
  void embed(Compute& compute, State& state, PatchRange range) const;
  void store(Compute& compute, size_t block, State& state, PatchRange range) const;
  void mix(Compute& compute, size_t block, State& state, PatchRange range) const;
  // The results of whole groups, a row for each, which the caller may overwrite.
  Rows finish(Compute& compute, State& state, PatchRange range) const;

 private:
  struct Block {
    LayerNorm attention_norm;
    Linear query, key, value, attention_out;
    LayerNorm feed_norm;
    Linear up, down;
  };

  Cell cell_of(const Image& tile, size_t patch) const;
  void read_pixels(const Image& tile, Cell cell, float* out) const;

  TowerShape shape_;
  size_t input_multiple_;  // the blocks' matrices take rows that are padded to this
  CacheLayout layout_;
  Attention attention_;
  std::array<std::array<float, 256>, Image::kChannels> levels_{};  // of each byte
  Linear patch_;
  PatchPositions positions_;
  std::vector<Block> blocks_;
  LayerNorm final_norm_;
};

LayerNorm load_norm(const Affine& affine, float epsilon);
// `out` may be `rows`, or wider.
void normalise_rows(Compute& compute, const LayerNorm& norm, Rows rows, Rows out);

}  // namespace lathe::vision
