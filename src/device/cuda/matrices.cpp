#include "device/cuda/matrices.h"

#include <cstring>

#include "device/cpu/matrix_source.h"
#include "formats/rotation.h"
#include "formats/ternary_tensor.h"

namespace lathe::cuda {
namespace {

static_assert(kPlainTrits == kI2sType);

BlockType type_on_card(const Weight& weight) {
  const BlockType type = loaded_type(weight);
  if (!is_ternary(type)) return type;
  return has_matrix_scale(type) ? kPlainTrits : kScaledTrits;
}

// As on the CPU.
uint32_t input_span(BlockType type, const Weight& weight) {
  if (is_ternary(type)) return weight.per_token_inputs ? kWholeRow : kChunkColumns;
  const size_t block = block_info(type).weights;
  if (block == 1) return kUnrounded;
  return type == BlockType::NVFP4 ? 32 : block;
}

std::vector<MatrixSource> sources_of(Compute& host, std::span<const Weight> weights) {
  std::vector<MatrixSource> sources;
  sources.reserve(weights.size());
  for (const Weight& weight : weights) sources.emplace_back(host, weight);
  return sources;
}

}  // namespace

MatrixForm::MatrixForm(Workshop& shop, std::span<const Weight> weights)
    : type_(type_on_card(weights[0])),
      outputs_(weights[0].outputs()),
      columns_(loaded_columns(weights[0])),
      span_(input_span(type_, weights[0])) {
  const std::vector<MatrixSource> sources = sources_of(shop.host, weights);
  row_bytes_ = sources[0].bytes_per_row();
  for (const MatrixSource& source : sources) scales_.push_back(source.scale());
  if (std::all_of(scales_.begin(), scales_.end(), [](float scale) { return scale == 1; }))
    scales_.clear();
  rotation_ = sources[0].rotation();
  if (!rotation_) return;
  std::vector<uint32_t> places(columns_);
  for (size_t i = 0; i < places.size(); ++i) places[i] = rotation_->source_of(i);
  rotation_sources_ = shop.card.keep(places);
  rotation_factors_ = shop.card.keep(rotation_->factors());
}

MatrixForm::MatrixForm(size_t outputs, size_t columns)
    : type_(BlockType::F32),
      outputs_(outputs),
      columns_(columns),
      row_bytes_(columns * sizeof(float)) {}

size_t MatrixForm::matrix_bytes() const {
  const size_t row =
      span_ == kUnrounded ? row_bytes_ / columns_ * round_up(columns_, kFloatBlock) : row_bytes_;
  return round_up(outputs_, kStripRows) * row;
}

void MatrixForm::send(Workshop& shop, size_t count, const Reader& read, std::byte* out) const {
  Card& card = shop.card;
  const size_t each = divide_up(outputs_, kStripRows);
  const size_t strip_bytes = kStripRows * row_bytes_;
  const size_t most = std::max<size_t>(shop.piece_bytes / 4 / strip_bytes, 1);
  for (size_t first = 0; first < count * each; first += most) {
    const auto strips = static_cast<uint32_t>(std::min(most, count * each - first));
    const size_t bytes = strips * strip_bytes;
    const size_t arrived = shop.trips++ % shop.shuttles.size();  // the shuttle, and its first mark
    const size_t unloaded = shop.shuttles.size() + arrived;
    Workshop::Shuttle& shuttle = shop.shuttles[arrived];
    card.wait_for(arrived);
    if (bytes > shuttle.bytes) {
      shuttle.pinned = card.allocate_pinned(bytes);
      shuttle.bytes = bytes;
    }
    shop.host.pool.for_each(strips, [&](size_t i, size_t /*thread*/) {
      read((first + i) / each, (first + i) % each * kStripRows,
           {shuttle.pinned.get() + i * strip_bytes, strip_bytes});
    });
    auto* rows = card.reserve<std::byte>(shuttle.on_card, bytes);
    card.hold_until(Queue::kFeed, unloaded);
    card.upload(rows, shuttle.pinned.get(), bytes, Queue::kFeed);
    card.mark(Queue::kFeed, arrived);
    card.hold_until(Queue::kWork, arrived);
    card.launch(PackStrips{type_, rows, row_bytes_, columns_, strips,
                           out + first * (matrix_bytes() / each)});
    card.mark(Queue::kWork, unloaded);
  }
}

Multiply MatrixForm::prepare(Workshop& shop, Rows rows, Gain norm, uint32_t slices) const {
  Card& card = shop.card;
  const size_t count = rows.count * slices;
  PrepareInputs job{view_of(rows), norm, slices, columns_, span_, nullptr, nullptr};
  if (rotation_) {
    const View rotated = view_of(card.reserve_rows(shop.rotated, count, columns_));
    if (norm.gain != nullptr) {
      job.rows = view_of(card.reserve_rows(shop.inputs, rows.count, rows.width));
      card.launch(Normalize{norm, view_of(rows), job.rows});
    }
    card.launch(RotateInputs{
        job.rows, rotated, slices, columns_, contents_of<uint32_t>(rotation_sources_),
        contents_of<float>(rotation_factors_), static_cast<uint32_t>(rotation_->block())});
    job = {rotated, {}, 1, columns_, span_, nullptr, nullptr};
  }
  const size_t chunk_bytes =
      span_ == kUnrounded ? kChunkColumns * sizeof(float) : sizeof(InputChunk);
  job.out = card.reserve<std::byte>(shop.inputs,
                                    count * divide_up(columns_, kChunkColumns) * chunk_bytes);
  if (span_ == kWholeRow) job.row_scales = card.reserve<float>(shop.row_scales, count);
  card.launch(job);
  return {.type = type_,
          .columns = columns_,
          .inputs = job.out,
          .row_scales = job.row_scales,
          .tile_size = tile_size_for(rows.count),
          .slices = slices};
}

Multiply MatrixForm::adopt(Multiply job) const {
  job.type = type_;
  job.target_count = 0;
  return job;
}

CardMatrices::CardMatrices(Workshop& shop, std::span<const Weight> weights)
    : form_(shop, weights),
      count_(weights.size()),
      strips_(shop.card.allocate(count_ * form_.matrix_bytes())),
      scales_(shop.card.keep(form_.scales())) {
  const std::vector<MatrixSource> sources = sources_of(shop.host, weights);
  form_.send(
      shop, count_,
      [&](size_t matrix, size_t first, std::span<std::byte> rows) {
        sources[matrix].read(first, rows);
      },
      strips_.get());
}

CardMatrices::CardMatrices(Workshop& shop, std::span<const float> values, size_t columns)
    : form_(values.size() / columns, columns),
      count_(1),
      strips_(shop.card.allocate(form_.matrix_bytes())) {
  form_.send(
      shop, count_,
      [&](size_t /*matrix*/, size_t first, std::span<std::byte> rows) {
        const std::span<const std::byte> rest = std::as_bytes(values.subspan(first * columns));
        std::fill(rows.begin(), rows.end(), std::byte{0});
        std::memcpy(rows.data(), rest.data(), std::min(rest.size(), rows.size()));
      },
      strips_.get());
}

// A large tile leaves most of a card idle unless there are many of them.
uint32_t tile_size_for(size_t visits) {
  constexpr size_t kMostInSmallTiles = 16;
  if (visits == 1) return kSingleTile;
  return visits <= kMostInSmallTiles ? kSmallTile : kLargeTile;
}

Outcome outcome_of(Activation activation) {
  if (activation == Activation::kSilu) return Outcome::kSilu;
  if (activation == Activation::kShiftedSwish) return Outcome::kShiftedSwish;
  if (activation == Activation::kCappedSilu) return Outcome::kCappedSilu;
  return activation == Activation::kRelu2 ? Outcome::kRelu2 : Outcome::kGeluTanh;
}

void launch_product(Card& card, Multiply job, const Target& target) {
  job.targets[0] = target;
  job.target_count = 1;
  card.launch(job);
}

}  // namespace lathe::cuda
