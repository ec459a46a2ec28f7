#pragma once

#include "device/cuda/kernels/common.h"

// How a card holds a matrix. What lay at byte `offset` of each row's block lies at
// `offset * kStripRows` of the strip's block, one row after another. A field is a word, apart from
// one of one or two bytes where the block's size calls for it.
namespace lathe::cuda {

// How the CPU sums a type's products, which the card repeats step for step. A run is 32 weights.
// Runs add up to a term, and terms are added to the total in order.
enum class Summing {
  kScaleByRun,    // a float step for each group, with the input's scale; a term is a chunk
  kScaleByChunk,  // the same, but the input's scale comes with the term
  kIntegers,      // both scales come with the term
  kFloats,
};

template <uint32_t kBlockWeights, uint32_t kBlockBytes, Summing kHow, uint32_t kGroupSize = 32>
struct TypeOf {
  static constexpr uint32_t kWeights = kBlockWeights;
  static constexpr uint32_t kBytes = kBlockBytes;
  static constexpr uint32_t kNarrowAt = 0;  // the field that is no word, if there is one
  static constexpr Summing kSumming = kHow;
  static constexpr uint32_t kGroup = kGroupSize;  // weights that share a scale: 16 or 32
  static constexpr bool kHasOffsets = false;
  static constexpr uint32_t kTermRuns = kChunkColumns / 32;
};

// One row of a strip's block, read by the offsets that the file's block has.
struct Fields {
  // Counts offsets from this one.
  LATHE_ON_CARD Fields from(uint32_t offset) const { return {data + offset * kStripRows, row}; }

  template <class Field>
  LATHE_ON_CARD uint32_t read(uint32_t offset) const {
    return read_constant(reinterpret_cast<const Field*>(data + offset * kStripRows) + row);
  }
  LATHE_ON_CARD uint32_t word(uint32_t offset) const { return read<uint32_t>(offset); }
  LATHE_ON_CARD float narrow_half(uint32_t offset) const {
    return float_of_half(read<uint16_t>(offset));
  }
  // `width` bits from position `bit` of the little-endian array that starts at `offset`.
  LATHE_ON_CARD uint32_t bits(uint32_t offset, uint32_t bit, uint32_t width) const {
    return (word(offset + bit / 32 * 4) >> (bit % 32)) & ((1U << width) - 1);
  }
  LATHE_ON_CARD float half(uint32_t offset, uint32_t which) const {
    return float_of_half(bits(offset, 16 * which, 16));
  }
  // `width` bits from position `from` of each of four bytes.
  LATHE_ON_CARD uint32_t byte_bits(uint32_t offset, uint32_t from, uint32_t width) const {
    return (word(offset) >> from) & (((1U << width) - 1) * 0x01010101);
  }

  const std::byte* data;
  uint32_t row;
};

template <class Type>
constexpr size_t strip_bytes(uint32_t columns) {
  return size_t{pieces(columns, Type::kWeights)} * Type::kBytes * kStripRows;
}

// A thread for each block of each row.
struct PackStripsKernel : KernelOf<128> {
  struct Job : PackStrips {
    uint32_t blocks;
    uint32_t block_bytes;
    uint32_t narrow_at;
  };

  LATHE_ON_CARD static void run(const Job& job, Shared& /*shared*/) {
    const uint32_t block = block_y() * kWarps + warp_index();
    if (block >= job.blocks) return;
    const size_t strip = block_x();
    const std::byte* row = job.rows + (strip * kStripRows + lane_index()) * job.row_bytes;
    std::byte* out = job.out + (strip * job.blocks + block) * job.block_bytes * kStripRows;
    const uint32_t narrow = job.block_bytes % 4;
    for (uint32_t offset = 0, width = 0; offset < job.block_bytes; offset += width) {
      width = narrow != 0 && offset == job.narrow_at ? narrow : 4;
      uint32_t field = 0;
      for (uint32_t i = 0; i < width; ++i) {
        const size_t at = block * job.block_bytes + offset + i;
        if (at < job.row_bytes) field |= static_cast<uint32_t>(row[at]) << (8 * i);
      }
      std::byte* place = out + offset * kStripRows + lane_index() * width;
      if (width == 4) *reinterpret_cast<uint32_t*>(place) = field;
      if (width == 2) *reinterpret_cast<uint16_t*>(place) = field;
      if (width == 1) *reinterpret_cast<uint8_t*>(place) = field;
    }
  }
};

}  // namespace lathe::cuda
