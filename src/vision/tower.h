#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "vision/clipped_linear.h"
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
    State(Device& device, const Tower& tower, const Image& tile);

    size_t patches() const { return residual_.count; }

   private:
    friend class Tower;

    const Image& tile_;
    std::vector<std::unique_ptr<Buffer>> memory_;
    Rows residual_, queries_, angles_;                       // of all patches
    Rows pixels_, normed_, keys_, values_, mixed_, hidden_;  // of one step; their padding stays 0
    Rows gates_, clipped_;                                   // the same, for blocks with limits
    std::unique_ptr<KvCache> cache_;                         // one block's keys and values
  };

  Tower(Device& device, const TowerWeights& weights, bool int8);

  const TowerShape& shape() const { return shape_; }

  // Every patch goes through `embed`, then through `store` and `mix` of each block in turn. No
  // patch starts one of these before all have finished the one before.
  void embed(Device& device, State& state, PatchRange range) const;
  void store(Device& device, size_t block, State& state, PatchRange range) const;
  void mix(Device& device, size_t block, State& state, PatchRange range) const;
  // The results of whole groups, a row for each, which the caller may overwrite.
  Rows finish(Device& device, State& state, PatchRange range) const;

 private:
  struct Block {
    Block(Device& device, const TowerShape& shape, const TowerBlockWeights& weights, bool int8);

    std::unique_ptr<Norm> attention_norm, query_norm, key_norm, after_attention;
    std::unique_ptr<Norm> feed_norm, after_feed;
    ClippedLinear query, key, value, attention_out;
    ClippedLinear gate, up, down;
  };

  void activate(Device& device, const Block& layer, State& state, Rows normed, Rows hidden) const;
  static void add_product(Device& device, const ClippedLinear& matrix, const Norm* after,
                          State& state, Rows input, Rows residual);
  Cell cell_of(const Image& tile, size_t patch) const;
  std::vector<float> read_pixels(const Image& tile, std::span<const Cell> cells) const;

  TowerShape shape_;
  size_t input_multiple_;  // the blocks' matrices take rows that are padded to this
  CacheLayout layout_;
  CachedHeads cached_{};
  std::array<std::array<float, 256>, Image::kChannels> levels_{};  // of each byte
  std::unique_ptr<Linear> patch_, second_frame_;
  std::unique_ptr<Norm> pixel_norm_, patch_norm_, value_norm_;
  PatchPositions positions_;
  std::vector<Block> blocks_;
  std::unique_ptr<Norm> final_norm_;
};

}  // namespace lathe::vision
