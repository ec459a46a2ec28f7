#include "device/cpu/matrices.h"

#include "base/arithmetic.h"
#include "device/cpu/matrix_source.h"
#include "formats/rotation.h"
#include "formats/ternary_tensor.h"

namespace lathe {

Matrices::Matrices(Compute& compute, const WeightStack& stack, const Placement& placement)
    : Matrices(compute, stack.weights(), placement) {}

Matrices::Matrices(Compute& compute, std::span<const Weight> weights, const Placement& placement)
    : count_(weights.size()),
      inputs_(weights[0].inputs()),
      outputs_(weights[0].outputs()),
      strip_rows_(compute.kernels.strip_rows),
      strip_count_(divide_up(outputs_, strip_rows_)),
      node_bounds_(compute.pool.node_bounds(strip_count_)) {
  std::vector<MatrixSource> sources;
  sources.reserve(weights.size());
  for (const Weight& weight : weights) sources.emplace_back(compute, weight);
  strip_bytes_ = sources[0].bytes_per_row() * strip_rows_;
  kernel_ = sources[0].kernel();
  for (const MatrixSource& source : sources) scales_.push_back(source.scale());
  rotation_ = sources[0].rotation();

  if (placement.mapped_tensors.contains(weights[0].tensor->name) && can_stay_mapped(weights[0])) {
    for (const Weight& weight : weights) {
      stored_.push_back(weight.tensor->slice(weight.rows[0], outputs_));
    }
    is_packed_ = false;
    return;
  }
  // A card packs them in its own way, and the kernels can do without.
  is_packed_ = !placement.host_tensors.contains(weights[0].tensor->name) ||
               placement.streamed_rows == SIZE_MAX || is_ternary(loaded_type(weights[0]));
  if (is_packed_ && kernel_.expanded != nullptr &&
      placement.expanded_tensors.contains(weights[0].tensor->name)) {
    const size_t blocks = strip_bytes_ / block_info(loaded_type(weights[0])).bytes;
    strip_bytes_ = blocks * kernel_.expanded_block_bytes;
    kernel_ = *kernel_.expanded;
  }
  const size_t all_strips = weights.size() * strip_count_;
  packed_ = LazyMemory(all_strips * strip_bytes_, LazyMemory::Size::kHuge);
  // A node's runs lie together, since a huge page could not be divided within each matrix.
  compute.pool.place({packed_.data(), packed_.size()}, strip_count_);
  compute.pool.for_ranges(all_strips, [&](size_t begin, size_t end, size_t /*thread*/) {
    std::vector<std::byte> rows(sources[0].bytes_per_row() * strip_rows_);
    for (size_t strip = begin; strip < end; ++strip) {
      const MatrixSource& source = sources[strip / strip_count_];
      std::byte* out = packed_.data() + packed_offset(strip / strip_count_, strip % strip_count_);
      source.read(strip % strip_count_ * strip_rows_,
                  {is_packed_ ? rows.data() : out, rows.size()});
      if (is_packed_) kernel_.pack(rows.data(), source.bytes_per_row(), out);
    }
  });
  if (placement.locks_memory) packed_.lock();
}

size_t Matrices::packed_offset(size_t matrix, size_t strip) const {
  const size_t* end = end_of_run(strip);
  const size_t first = end[-1];
  return (count_ * first + matrix * (*end - first) + strip - first) * strip_bytes_;
}

const std::byte* Matrices::strip_data(size_t matrix, size_t strip) const {
  if (!is_mapped()) return packed_.data() + packed_offset(matrix, strip);
  return &stored_[matrix].file->bytes()[stored_[matrix].offset + strip * strip_bytes_];
}

void Matrices::read_rows(size_t matrix, size_t first, std::span<std::byte> rows) const {
  for (size_t strip = first / strip_rows_; !rows.empty();
       ++strip, rows = rows.subspan(strip_bytes_)) {
    if (strip < strip_count_) {
      std::copy_n(strip_data(matrix, strip), strip_bytes_, rows.begin());
    } else {
      std::fill_n(rows.begin(), strip_bytes_, std::byte{0});
    }
  }
}

void Matrices::prepare(const float* values, size_t token, const kernels::PreparedInput& input,
                       float* scratch) const {
  if (rotation_) rotation_->apply(values, scratch);
  kernel_.input->prepare(rotation_ ? scratch : values, token, input);
}

void Matrices::read_ahead(size_t matrix) const {
  if (is_mapped()) stored_[matrix].file->read_ahead(stored_[matrix].offset, stored_[matrix].bytes);
}

void Matrices::multiply(const kernels::Kernels& kernels, size_t matrix,
                        const kernels::PreparedInput& input, const Tile& tile, float* out,
                        const std::byte* next) const {
  kernel_.multiply({strip_data(matrix, tile.first_strip), tile.strips, is_packed_, next}, input,
                   tile.first_token, tile.tokens, out);
  for (size_t token = 0; scales_[matrix] != 1 && token < tile.tokens; ++token) {
    float* sums = out + token * kernels::kTileRows;
    kernels.scale(sums, scales_[matrix], tile.outputs, sums);
  }
}

}  // namespace lathe
