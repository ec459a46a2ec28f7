#pragma once

#include <array>
#include <cstring>
#include <span>

#include "formats/blocks.h"

// Puts a quantised block's numbers into the bits that its type has for them.
namespace lathe::packing {

constexpr size_t kSuperblock = 256;

// A block before its bits are packed. All its whole numbers count up from their lowest.
template <size_t Weights>
struct Quantized {
  uint16_t scale = 0;
  uint16_t offset = 0;
  std::array<uint8_t, 16> scale_multiples{};
  std::array<uint8_t, 16> offset_multiples{};
  std::array<uint8_t, Weights> levels;
};
using SmallBlock = Quantized<32>;
using Superblock = Quantized<kSuperblock>;

// Stores `Bits` bits of each value, from bit `shift` up, as `bit_field` in block_type.cpp reads
// them.
template <size_t Bits, size_t Run>
void pack_bits(const uint8_t* values, int shift, std::span<uint8_t> bytes) {
  for (size_t run = 0; run < bytes.size(); run += Run, values += Run * 8 / Bits) {
    for (size_t i = 0; i < Run; ++i) {
      uint8_t byte = 0;
      for (size_t field = 0; field < 8 / Bits; ++field) {
        byte |= ((values[field * Run + i] >> shift) & ((1 << Bits) - 1)) << (field * Bits);
      }
      bytes[run + i] = byte;
    }
  }
}

inline void pack(const SmallBlock& from, BlockOf<BlockType::Q4_0>& block) {
  pack_bits<4, 16>(from.levels.data(), 0, block.quants);
}

inline void pack(const SmallBlock& from, BlockOf<BlockType::Q4_1>& block) {
  block.offset = from.offset;
  pack_bits<4, 16>(from.levels.data(), 0, block.quants);
}

inline void pack(const SmallBlock& from, BlockOf<BlockType::Q5_0>& block) {
  pack_bits<4, 16>(from.levels.data(), 0, block.low);
  pack_bits<1, 1>(from.levels.data(), 4, block.high);
}

inline void pack(const SmallBlock& from, BlockOf<BlockType::Q5_1>& block) {
  block.offset = from.offset;
  pack_bits<4, 16>(from.levels.data(), 0, block.low);
  pack_bits<1, 1>(from.levels.data(), 4, block.high);
}

inline void pack(const SmallBlock& from, BlockOf<BlockType::Q8_0>& block) {
  for (size_t i = 0; i < from.levels.size(); ++i) block.quants[i] = from.levels[i] - 127;
}

inline void pack(const Superblock& from, BlockOf<BlockType::Q3_K>& block) {
  pack_bits<4, 8>(from.scale_multiples.data(), 0, block.groups_low);
  pack_bits<2, 4>(from.scale_multiples.data(), 4, block.groups_high);
  pack_bits<2, 32>(from.levels.data(), 0, block.low);
  pack_bits<1, 32>(from.levels.data(), 2, block.high);
}

template <class Block>
void pack_scales_and_minimums(const Superblock& from, Block& block) {
  block.minimum_scale = from.offset ^ 0x8000;  // negated, because the format subtracts it
  for (size_t i = 0; i < 4; ++i) {
    const int upper_scale = from.scale_multiples[i + 4];
    const int upper_minimum = from.offset_multiples[i + 4];
    block.groups[i] = from.scale_multiples[i] | (upper_scale >> 4) << 6;
    block.groups[i + 4] = from.offset_multiples[i] | (upper_minimum >> 4) << 6;
    block.groups[i + 8] = (upper_scale & 15) | (upper_minimum & 15) << 4;
  }
}

inline void pack(const Superblock& from, BlockOf<BlockType::Q4_K>& block) {
  pack_scales_and_minimums(from, block);
  pack_bits<4, 32>(from.levels.data(), 0, block.quants);
}

inline void pack(const Superblock& from, BlockOf<BlockType::Q5_K>& block) {
  pack_scales_and_minimums(from, block);
  pack_bits<4, 32>(from.levels.data(), 0, block.low);
  pack_bits<1, 32>(from.levels.data(), 4, block.high);
}

inline void pack(const Superblock& from, BlockOf<BlockType::Q6_K>& block) {
  for (size_t i = 0; i < 16; ++i) block.groups[i] = from.scale_multiples[i] - 128;
  pack_bits<4, 64>(from.levels.data(), 0, block.low);
  pack_bits<2, 32>(from.levels.data(), 4, block.high);
}

template <class Block>
void store_block(const Quantized<Block::kWeights>& from, std::byte* destination) {
  Block block;
  block.scale = from.scale;
  pack(from, block);
  std::memcpy(destination, &block, sizeof block);
}

}  // namespace lathe::packing
