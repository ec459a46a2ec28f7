#include "vision/tower.h"

#include <cmath>
#include <numeric>

#include "base/arithmetic.h"

namespace lathe::vision {
namespace {

Rows rows_in(Rows rows, PatchRange range) { return rows.slice(range.first, range.count); }

CachedHeads add_heads(CacheLayout& layout, const TowerShape& shape) {
  const StreamShape stream{shape.heads * cached_bytes(CacheType::kF16, shape.head_size())};
  return {{shape.heads, shape.heads, shape.head_size()}, layout.add(stream), layout.add(stream)};
}

}  // namespace

Tower::State::State(Device& device, const Tower& tower, const Image& tile) : tile_(tile) {
  const auto allocate = [&](size_t rows, size_t width) {
    return memory_.emplace_back(device.new_buffer())->reserve(rows, width);
  };
  const TowerShape& shape = tower.shape_;
  const size_t count = tile.width / shape.patch * (tile.height / shape.patch);
  residual_ = allocate(count, shape.width);
  queries_ = allocate(count, shape.width);
  if (shape.rotation != Rotation::kNone) angles_ = allocate(count, shape.head_size());

  pixels_ = allocate(kStepRows, Image::kChannels * shape.patch * shape.patch);
  normed_ = allocate(kStepRows, round_up(shape.width, tower.input_multiple_));
  keys_ = allocate(kStepRows, shape.width);
  values_ = allocate(kStepRows, shape.width);
  mixed_ = allocate(kStepRows, normed_.width);
  hidden_ = allocate(kStepRows, round_up(shape.hidden, tower.input_multiple_));

  std::vector<PageId> pages(divide_up(count, kPagePositions));
  std::iota(pages.begin(), pages.end(), 0);
  cache_ = device.new_cache(tower.layout_, 1, std::array{pages.size()}, /*will_fill=*/true);
  cache_->bind(std::array{PassSequence{{pages}, {}}});
}

Tower::Tower(Device& device, const TowerWeights& weights, bool int8)
    : shape_(weights.shape),
      input_multiple_(int8 ? block_info(BlockType::Q8_0).weights : 1),
      cached_(add_heads(layout_, shape_)),
      patch_(load_linear(device, weights.patch)),
      second_frame_(weights.second_frame.weight ? load_linear(device, weights.second_frame)
                                                : nullptr),
      positions_(device, weights),
      final_norm_(load_norm(device, weights.final_norm, shape_.epsilon)) {
  for (size_t channel = 0; channel < Image::kChannels; ++channel) {
    for (size_t byte = 0; byte < levels_[channel].size(); ++byte) {
      levels_[channel][byte] =
          (byte / 255.0 - shape_.pixels.mean[channel]) / shape_.pixels.deviation[channel];
    }
  }
  const bool pairs_neighbours =
      shape_.rotation == Rotation::kAlternating || shape_.rotation == Rotation::kByAxis;
  const size_t paired = pairs_neighbours ? shape_.head_size() : 0;
  blocks_.reserve(weights.blocks.size());
  for (const TowerBlockWeights& block : weights.blocks) {
    blocks_.push_back({load_norm(device, block.attention_norm, shape_.epsilon),
                       load_linear(device, block.query, int8, paired),
                       load_linear(device, block.key, int8, paired),
                       load_linear(device, block.value, int8),
                       load_linear(device, block.attention_out, int8),
                       load_norm(device, block.feed_norm, shape_.epsilon),
                       load_linear(device, block.up, int8), load_linear(device, block.down, int8)});
  }
}

Cell Tower::cell_of(const Image& tile, size_t patch) const {
  const size_t merge = shape_.merge;
  const size_t across = tile.width / shape_.group_side();
  const size_t group = patch / (merge * merge);
  const size_t member = patch % (merge * merge);
  return {group / across * merge + member / merge, group % across * merge + member % merge};
}

std::vector<float> Tower::read_pixels(const Image& tile, std::span<const Cell> cells) const {
  const size_t side = shape_.patch;
  std::vector<float> levels(cells.size() * Image::kChannels * side * side);
  auto out = levels.begin();
  for (const Cell cell : cells) {
    for (size_t channel = 0; channel < Image::kChannels; ++channel) {
      for (size_t y = cell.row * side; y < (cell.row + 1) * side; ++y) {
        const uint8_t* line =
            &tile.pixels[(y * tile.width + cell.column * side) * Image::kChannels];
        for (size_t x = 0; x < side; ++x)
          *out++ = levels_[channel][line[x * Image::kChannels + channel]];
      }
    }
  }
  return levels;
}

void Tower::embed(Device& device, State& state, PatchRange range) const {
  std::vector<Cell> cells(range.count);
  for (size_t i = 0; i < range.count; ++i) cells[i] = cell_of(state.tile_, range.first + i);
  const Rows pixels = state.pixels_.slice(0, range.count);
  const Rows residual = rows_in(state.residual_, range);
  device.upload(read_pixels(state.tile_, cells), pixels);
  if (shape_.rotation != Rotation::kNone)
    device.upload(positions_.angles(cells), rows_in(state.angles_, range));
  positions_.add_learned(device, state.tile_, cells, residual);
  device.project({pixels}, {{*patch_, residual, /*accumulates=*/true}});
  if (second_frame_) device.project({pixels}, {{*second_frame_, residual, /*accumulates=*/true}});
}

void Tower::store(Device& device, size_t block, State& state, PatchRange range) const {
  const Block& layer = blocks_[block];
  const Rows normed = state.normed_.slice(0, range.count);
  const Rows queries = rows_in(state.queries_, range);
  const Rows keys = state.keys_.slice(0, range.count);
  const Rows values = state.values_.slice(0, range.count);
  device.normalize(*layer.attention_norm, rows_in(state.residual_, range), normed);
  device.project({normed}, {{*layer.query, queries}, {*layer.key, keys}, {*layer.value, values}});
  if (shape_.rotation != Rotation::kNone) {
    device.rotate(queries, {shape_.head_size()}, rows_in(state.angles_, range));
    device.rotate(keys, {shape_.head_size()}, rows_in(state.angles_, range));
  }
  std::vector<Row> patches(range.count);
  for (size_t i = 0; i < range.count; ++i) patches[i].position = range.first + i;
  device.store_heads(cached_, {*state.cache_, patches}, keys, values);
}

void Tower::mix(Device& device, size_t block, State& state, PatchRange range) const {
  const Block& layer = blocks_[block];
  const Rows residual = rows_in(state.residual_, range);
  const Rows mixed = state.mixed_.slice(0, range.count);
  // Causal attention from the last position sees them all.
  const std::vector last(range.count, Row{.position = static_cast<uint32_t>(state.patches() - 1)});
  device.attend(cached_, {*state.cache_, last},
                {1 / std::sqrt(static_cast<float>(shape_.head_size()))},
                rows_in(state.queries_, range), mixed);
  device.project({mixed}, {{*layer.attention_out, residual, /*accumulates=*/true}});

  const Rows normed = state.normed_.slice(0, range.count);
  const Rows hidden = state.hidden_.slice(0, range.count);
  device.normalize(*layer.feed_norm, residual, normed);
  device.project({normed}, {{*layer.up, hidden}});
  device.gelu(Gelu::kTanh, hidden.columns(0, shape_.hidden));
  device.project({hidden}, {{*layer.down, residual, /*accumulates=*/true}});
}

Rows Tower::finish(Device& device, State& state, PatchRange range) const {
  const Rows rows = rows_in(state.residual_, range);
  device.normalize(*final_norm_, rows, rows);
  return rows.reshaped(shape_.group_width());
}

}  // namespace lathe::vision
