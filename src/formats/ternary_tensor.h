#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/thread_pool.h"
#include "formats/tensor.h"

// Each ternary container, to and from the row form of formats/ternary.h.
namespace lathe {

// Two types that only a whole tensor can be read in, so `block_types()` leaves them out: GGUF's
// I2_S, and transformers' bytes that hold a trit of four rows each.
constexpr BlockType kI2sType{36};
constexpr BlockType kPackedType{UINT32_MAX};

// I2_S runs through a whole matrix in blocks of this many weights, whatever its rows.
constexpr size_t kI2sBlock = 128;
// It ends with the matrix's scale, as an f32, and padding.
constexpr size_t kI2sTrailerBytes = 32;

// True of the types that keep it in `Tensor::scale`.
constexpr bool has_matrix_scale(BlockType type) { return type == kI2sType || type == kPackedType; }

constexpr bool is_ternary(BlockType type) {
  return has_matrix_scale(type) || type == BlockType::TQ1_0 || type == BlockType::TQ2_0;
}

// The size of a row of a ternary type, once it is in the row form.
size_t trit_row_bytes(BlockType type, size_t columns);
// Reads whole rows in the row form, as many as fill `rows`.
void read_trit_rows(const Tensor& tensor, size_t first_row, std::span<std::byte> rows);

// For a type that has a matrix scale.
void decode_trit_rows(const Tensor& tensor, size_t first_row, std::span<float> rows);

// Stores whole blocks of trits as I2_S, without its trailer, or as TQ1_0 or TQ2_0. Those two take
// a scale for each block.
void encode_trits(BlockType type, std::span<const int8_t> trits, std::span<const float> scales,
                  std::span<std::byte> blocks);

// Master weights are the floats that training updates. The model is what they round to.
// Their scale is their mean magnitude. Throws if one is not finite.
float master_scale(ThreadPool& pool, const Tensor& masters);
// The nearest of -1, 0 and 1 to each weight over `scale`, with ties going to 0.
void round_to_trits(std::span<const float> weights, float scale, std::span<int8_t> trits);

}  // namespace lathe
