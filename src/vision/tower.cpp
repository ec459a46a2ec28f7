#include "vision/tower.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace lathe::vision {
namespace {

constexpr double kRopeBase = 10000;

Rows rows_in(Rows rows, PatchRange range) { return {rows[range.first], range.count, rows.width}; }
Rows first_rows(Rows rows, size_t count) { return {rows.data, count, rows.width}; }

struct TableTap {
  size_t index;
  float weight;
};

// PyTorch's bicubic, which unlike Pillow's has a = -0.75, repeats the edges and never widens.
std::array<TableTap, 4> table_taps(size_t index, size_t count, size_t table_size) {
  constexpr double kA = -0.75;
  const double centre = (index + 0.5) * table_size / count - 0.5;
  std::array<TableTap, 4> taps{};
  for (size_t i = 0; i < taps.size(); ++i) {
    const double source = std::floor(centre) - 1 + i;
    const double x = std::abs(source - centre);
    const double weight =
        x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * kA;
    taps[i] = {static_cast<size_t>(std::clamp(source, 0.0, table_size - 1.0)),
               static_cast<float>(weight)};
  }
  return taps;
}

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
      positions_(weights.positions.values()),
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

Tower::Cell Tower::cell_of(const Image& tile, size_t patch) const {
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

void Tower::add_position(const kernels::Kernels& kernels, const Image& tile, Cell cell,
                         float* out) const {
  const auto across = table_taps(cell.column, tile.width / shape_.patch, shape_.table_columns);
  for (const TableTap row : table_taps(cell.row, tile.height / shape_.patch, shape_.table_rows)) {
    for (const TableTap column : across) {
      // A grid of the table's own size has one tap.
      if (row.weight == 0 || column.weight == 0) continue;
      kernels.add_scaled(
          &positions_[(row.index * shape_.table_columns + column.index) * shape_.width],
          row.weight * column.weight, shape_.width, out);
    }
  }
}

void Tower::write_angles(Cell cell, float* out) const {
  const size_t pairs = shape_.head_size() / 2;
  const size_t per_axis = pairs / 2;
  const bool alternates = shape_.rotation == Rotation::kAlternating;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const bool by_row = alternates ? pair % 2 == 1 : pair >= per_axis;
    const size_t rank = alternates ? pair / 2 : pair % per_axis;
    const double frequency = std::pow(kRopeBase, -1.0 * rank / per_axis);
    const double angle = (by_row ? cell.row : cell.column) * frequency;
    out[pair] = std::cos(angle);
    out[pairs + pair] = std::sin(angle);
  }
}

void Tower::embed(Compute& compute, State& state, PatchRange range) const {
  const Rows pixels = first_rows(state.pixels_, range.count);
  const Rows residual = rows_in(state.residual_, range);
  compute.pool.for_each(range.count, [&](size_t row, size_t /*thread*/) {
    const Cell cell = cell_of(state.tile_, range.first + row);
    read_pixels(state.tile_, cell, pixels[row]);
    add_position(compute.kernels, state.tile_, cell, residual[row]);
    if (shape_.rotation != Rotation::kNone) write_angles(cell, state.angles_[range.first + row]);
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
