#include "vision/tower.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lathe::vision {
namespace {

Rows rows_in(Rows rows, PatchRange range) { return {rows[range.first], range.count, rows.width}; }
Rows first_rows(Rows rows, size_t count) { return {rows.data, count, rows.width}; }

}  // namespace

LayerNorm load_norm(const Affine& affine, float epsilon) {
  return {affine.weight, affine.bias, epsilon};
}

void normalise_rows(Compute& compute, const LayerNorm& norm, Rows rows, Rows out) {
  compute.pool.for_each(rows.count, [&](size_t row, size_t /*thread*/) {
    norm.apply(compute.kernels, rows[row], out[row]);
  });
}

Tower::State::State(const Tower& tower, const Image& tile) : tile_(tile) {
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

  pages_.resize(divide_up(count, kernels::kPagePositions));
  const size_t page_bytes = tower.layout_.loop_bytes();
  std::byte* cache = memory_.emplace_back(pages_.size() * page_bytes, Pages::Size::kHuge).data();
  for (size_t page = 0; page < pages_.size(); ++page) pages_[page] = cache + page * page_bytes;
}

Rows Tower::State::allocate(size_t count, size_t width) {
  const Pages& pages = memory_.emplace_back(count * width * sizeof(float), Pages::Size::kHuge);
  return {reinterpret_cast<float*>(pages.data()), count, width};
}

Tower::Tower(Compute& compute, const TowerWeights& weights, bool int8)
    : shape_(weights.shape),
      input_multiple_(int8 ? block_info(BlockType::Q8_0).weights : 1),
      attention_(layout_, {shape_.heads, shape_.heads, shape_.head_size()}, CacheTypes()),
      patch_(load_linear(compute, weights.patch)),
      positions_(weights),
      final_norm_(load_norm(weights.final_norm, shape_.epsilon)) {
  for (size_t channel = 0; channel < Image::kChannels; ++channel) {
    for (size_t byte = 0; byte < levels_[channel].size(); ++byte) {
      levels_[channel][byte] =
          (byte / 255.0 - shape_.pixels.mean[channel]) / shape_.pixels.deviation[channel];
    }
  }
  const size_t paired = shape_.rotation == Rotation::kNone ? 0 : shape_.head_size();
  blocks_.reserve(weights.blocks.size());
  for (const TowerBlockWeights& block : weights.blocks) {
    blocks_.push_back(
        {load_norm(block.attention_norm, shape_.epsilon),
         load_linear(compute, block.query, int8, paired),
         load_linear(compute, block.key, int8, paired), load_linear(compute, block.value, int8),
         load_linear(compute, block.attention_out, int8),
         load_norm(block.feed_norm, shape_.epsilon), load_linear(compute, block.up, int8),
         load_linear(compute, block.down, int8)});
  }
}

Cell Tower::cell_of(const Image& tile, size_t patch) const {
  const size_t merge = shape_.merge;
  const size_t across = tile.width / shape_.group_side();
  const size_t group = patch / (merge * merge);
  const size_t member = patch % (merge * merge);
  return {group / across * merge + member / merge, group % across * merge + member % merge};
}

void Tower::read_pixels(const Image& tile, Cell cell, float* out) const {
  const size_t side = shape_.patch;
  for (size_t channel = 0; channel < Image::kChannels; ++channel) {
    for (size_t y = cell.row * side; y < (cell.row + 1) * side; ++y) {
      const uint8_t* line = &tile.pixels[(y * tile.width + cell.column * side) * Image::kChannels];
      for (size_t x = 0; x < side; ++x) {
        *out++ = levels_[channel][line[x * Image::kChannels + channel]];
      }
    }
  }
}

void Tower::embed(Compute& compute, State& state, PatchRange range) const {
  const Rows pixels = first_rows(state.pixels_, range.count);
  const Rows residual = rows_in(state.residual_, range);
  compute.pool.for_each(range.count, [&](size_t row, size_t /*thread*/) {
    const Cell cell = cell_of(state.tile_, range.first + row);
    read_pixels(state.tile_, cell, pixels[row]);
    positions_.add_learned(compute.kernels, state.tile_, cell, residual[row]);
    if (shape_.rotation != Rotation::kNone) {
      positions_.write_angles(cell, state.angles_[range.first + row]);
    }
  });
  project(compute, {pixels}, {{patch_, residual, /*accumulate=*/true}});
}

void Tower::store(Compute& compute, size_t block, State& state, PatchRange range) const {
  const Block& layer = blocks_[block];
  const Rows normed = first_rows(state.normed_, range.count);
  const Rows queries = rows_in(state.queries_, range);
  const Rows keys = first_rows(state.keys_, range.count);
  const Rows values = first_rows(state.values_, range.count);
  normalise_rows(compute, layer.attention_norm, rows_in(state.residual_, range), normed);
  project(compute, {normed}, {{layer.query, queries}, {layer.key, keys}, {layer.value, values}});
  const RmsNorm no_norm({}, 0);
  compute.pool.for_each(range.count, [&](size_t row, size_t /*thread*/) {
    const size_t patch = range.first + row;
    if (shape_.rotation != Rotation::kNone) {
      rotate_heads(compute.kernels, no_norm, state.angles_.span(patch), queries.span(row));
      rotate_heads(compute.kernels, no_norm, state.angles_.span(patch), keys.span(row));
    }
    attention_.store(compute.kernels, {state.pages_.data(), state.pages_.size(), patch}, keys[row],
                     values[row]);
  });
}

void Tower::mix(Compute& compute, size_t block, State& state, PatchRange range) const {
  const Block& layer = blocks_[block];
  const Rows residual = rows_in(state.residual_, range);
  const Rows mixed = first_rows(state.mixed_, range.count);
  // Causal attention from the last position sees them all.
  const std::vector<Place> places(
      range.count, Place{state.pages_.data(), state.pages_.size(), state.patches() - 1});
  attention_.attend(compute, places, /*window=*/0, rows_in(state.queries_, range), mixed);
  project(compute, {mixed}, {{layer.attention_out, residual, /*accumulate=*/true}});

  const Rows normed = first_rows(state.normed_, range.count);
  const Rows hidden = first_rows(state.hidden_, range.count);
  normalise_rows(compute, layer.feed_norm, residual, normed);
  project(compute, {normed}, {{layer.up, hidden}});
  compute.pool.for_each(range.count, [&](size_t row, size_t /*thread*/) {
    compute.kernels.gelu_tanh(hidden[row], shape_.hidden, hidden[row]);
  });
  project(compute, {hidden}, {{layer.down, residual, /*accumulate=*/true}});
}

Rows Tower::finish(Compute& compute, State& state, PatchRange range) const {
  const Rows rows = rows_in(state.residual_, range);
  normalise_rows(compute, final_norm_, rows, rows);
  return {rows.data, range.count / (shape_.merge * shape_.merge), shape_.group_width()};
}

}  // namespace lathe::vision
