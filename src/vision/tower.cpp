#include "vision/tower.h"

#include <algorithm>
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

std::unique_ptr<Norm> load_head_norm(Device& device, const TowerShape& shape, const Affine& norm) {
  return load_norm(device, norm, shape.epsilon, rotary_order(shape, shape.head_size()));
}

}  // namespace

Tower::State::State(Device& device, const Tower& tower, const Image& tile) : tile_(tile) {
  const auto allocate = [&](size_t rows, size_t width) {
    return memory_.emplace_back(device.new_buffer())->reserve(rows, width);
  };
  const TowerShape& shape = tower.shape_;
  const size_t count = tile.width / shape.patch * (tile.height / shape.patch);
  residual_ = allocate(count, shape.width);
  pixels_ = allocate(kStepRows, Image::kChannels * shape.patch * shape.patch);
  if (tower.blocks_.empty()) return;

  queries_ = allocate(count, shape.width);
  if (shape.rotation != Rotation::kNone) angles_ = allocate(count, shape.head_size());
  normed_ = allocate(kStepRows, round_up(shape.width, tower.input_multiple_));
  keys_ = allocate(kStepRows, shape.width);
  values_ = allocate(kStepRows, shape.width);
  mixed_ = allocate(kStepRows, normed_.width);
  hidden_ = allocate(kStepRows, round_up(shape.hidden, tower.input_multiple_));
  if (tower.blocks_.front().up.has_limits()) {
    gates_ = allocate(kStepRows, shape.hidden);
    clipped_ = allocate(kStepRows, std::max(normed_.width, hidden_.width));
  }

  std::vector<PageId> pages(divide_up(count, kPagePositions));
  std::iota(pages.begin(), pages.end(), 0);
  cache_ = device.new_cache(tower.layout_, 1, std::array{pages.size()}, /*will_fill=*/true);
  cache_->bind(std::array{PassSequence{{pages}, {}}});
}

Tower::Block::Block(Device& device, const TowerShape& shape, const TowerBlockWeights& weights,
                    bool int8)
    : attention_norm(load_norm(device, weights.attention_norm, shape.epsilon)),
      query_norm(load_head_norm(device, shape, weights.query_norm)),
      key_norm(load_head_norm(device, shape, weights.key_norm)),
      after_attention(load_norm(device, weights.after_attention, shape.epsilon)),
      feed_norm(load_norm(device, weights.feed_norm, shape.epsilon)),
      after_feed(load_norm(device, weights.after_feed, shape.epsilon)),
      query(device, weights.query, int8, rotary_order(shape, shape.width)),
      key(device, weights.key, int8, rotary_order(shape, shape.width)),
      value(device, weights.value, int8),
      attention_out(device, weights.attention_out, int8),
      gate(device, weights.gate, int8),
      up(device, weights.up, int8),
      down(device, weights.down, int8) {}

Tower::Tower(Device& device, const TowerWeights& weights, bool int8)
    : shape_(weights.shape),
      input_multiple_(int8 ? block_info(BlockType::Q8_0).weights : 1),
      patch_(load_linear(device, weights.patch)),
      second_frame_(load_linear(device, weights.second_frame)),
      pixel_norm_(load_norm(device, weights.pixel_norm, shape_.epsilon, weights.patch.inputs)),
      patch_norm_(load_norm(device, weights.patch_norm, shape_.epsilon)),
      positions_(device, weights),
      final_norm_(load_norm(device, weights.final_norm, shape_.epsilon)) {
  for (size_t channel = 0; channel < Image::kChannels; ++channel) {
    for (size_t byte = 0; byte < levels_[channel].size(); ++byte) {
      levels_[channel][byte] =
          (byte / 255.0 - shape_.pixels.mean[channel]) / shape_.pixels.deviation[channel];
    }
  }
  if (weights.blocks.empty()) return;
  cached_ = add_heads(layout_, shape_);
  if (shape_.normalises_values)
    value_norm_ = device.load_norm(fixed_norm(shape_.head_size(), shape_.epsilon));
  blocks_.reserve(weights.blocks.size());
  for (const TowerBlockWeights& block : weights.blocks)
    blocks_.emplace_back(device, shape_, block, int8);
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
  if (patch_norm_) {
    device.project({pixels, pixel_norm_.get()}, {{*patch_, residual}});
    device.normalize(*patch_norm_, residual, residual);
  }
  positions_.add_learned(device, state.tile_, cells, residual);
  if (!patch_norm_) device.project({pixels}, {{*patch_, residual, /*accumulates=*/true}});
  if (second_frame_) device.project({pixels}, {{*second_frame_, residual, /*accumulates=*/true}});
}

void Tower::store(Device& device, size_t block, State& state, PatchRange range) const {
  const Block& layer = blocks_[block];
  const Rows normed = state.normed_.slice(0, range.count);
  const Rows queries = rows_in(state.queries_, range);
  const Rows keys = state.keys_.slice(0, range.count);
  const Rows values = state.values_.slice(0, range.count);
  device.normalize(*layer.attention_norm, rows_in(state.residual_, range), normed);
  if (layer.query.has_limits()) {
    layer.query.multiply(device, normed, state.clipped_, queries);
    layer.key.multiply(device, normed, state.clipped_, keys);
    layer.value.multiply(device, normed, state.clipped_, values);
  } else {
    device.project({normed}, {{layer.query.matrix(), queries},
                              {layer.key.matrix(), keys},
                              {layer.value.matrix(), values}});
  }
  if (shape_.rotation != Rotation::kNone) {
    const Rows angles = rows_in(state.angles_, range);
    device.rotate(queries, {shape_.head_size(), layer.query_norm.get()}, angles);
    device.rotate(keys, {shape_.head_size(), layer.key_norm.get()}, angles);
  }
  if (value_norm_) device.rotate(values, {shape_.head_size(), value_norm_.get()}, {});
  std::vector<Row> patches(range.count);
  for (size_t i = 0; i < range.count; ++i) patches[i].position = range.first + i;
  device.store_heads(cached_, {*state.cache_, patches}, keys, values);
}

void Tower::activate(Device& device, const Block& layer, State& state, Rows normed,
                     Rows hidden) const {
  if (!layer.gate) {
    layer.up.multiply(device, normed, state.clipped_, hidden);
    device.gelu(Gelu::kTanh, hidden);
  } else if (layer.gate.has_limits()) {
    const Rows gates = state.gates_.slice(0, hidden.count);
    layer.gate.multiply(device, normed, state.clipped_, gates);
    layer.up.multiply(device, normed, state.clipped_, hidden);
    device.gelu(Gelu::kTanh, gates);
    device.multiply(gates, hidden);
  } else {
    device.project_gated({normed}, layer.gate.matrix(), layer.up.matrix(), shape_.activation,
                         hidden);
  }
}

void Tower::add_product(Device& device, const ClippedLinear& matrix, const Norm* after,
                        State& state, Rows input, Rows residual) {
  if (after == nullptr && !matrix.has_limits()) {
    device.project({input}, {{matrix.matrix(), residual, /*accumulates=*/true}});
    return;
  }
  const Rows product = state.values_.slice(0, input.count);  // the cache has them by now
  matrix.multiply(device, input, state.clipped_, product);
  if (after != nullptr) device.normalize(*after, product, product);
  device.add(product, residual);
}

void Tower::mix(Device& device, size_t block, State& state, PatchRange range) const {
  const Block& layer = blocks_[block];
  const Rows residual = rows_in(state.residual_, range);
  const Rows mixed = state.mixed_.slice(0, range.count);
  // Causal attention from the last position sees them all.
  const std::vector last(range.count, Row{.position = static_cast<uint32_t>(state.patches() - 1)});
  const float scale =
      shape_.scales_scores ? 1 / std::sqrt(static_cast<float>(shape_.head_size())) : 1;
  device.attend(cached_, {*state.cache_, last}, {scale}, rows_in(state.queries_, range), mixed);
  add_product(device, layer.attention_out, layer.after_attention.get(), state, mixed, residual);

  const Rows normed = state.normed_.slice(0, range.count);
  const Rows hidden = state.hidden_.slice(0, range.count);
  device.normalize(*layer.feed_norm, residual, normed);
  activate(device, layer, state, normed, hidden.columns(0, shape_.hidden));
  add_product(device, layer.down, layer.after_feed.get(), state, hidden, residual);
}

Rows Tower::finish(Device& device, State& state, PatchRange range) const {
  const Rows rows = rows_in(state.residual_, range);
  if (final_norm_) device.normalize(*final_norm_, rows, rows);
  return rows.reshaped(shape_.group_width());
}

}  // namespace lathe::vision
