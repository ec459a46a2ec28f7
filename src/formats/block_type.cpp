#include "formats/block_type.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "formats/blocks.h"
#include "formats/codebooks.h"
#include "formats/ternary.h"
#include "formats/ternary_tensor.h"

namespace lathe {
namespace {

// Field `i` of an array of `Bits`-bit fields. Each run of `Run` bytes holds consecutive fields in
// the lowest bits of its bytes, then as many in the next bits, and so on.
template <size_t Bits, size_t Run>
int bit_field(const uint8_t* bytes, size_t i) {
  constexpr size_t kPerByte = 8 / Bits;
  const uint8_t byte = bytes[i / (Run * kPerByte) * Run + i % Run];
  return (byte >> (i / Run % kPerByte * Bits)) & ((1 << Bits) - 1);
}

float times_half(uint16_t half, int factor) {
  return half_to_float(half) * static_cast<float>(factor);
}

float weight_of(const BlockOf<BlockType::F32>& block, size_t /*i*/) { return block.value; }

float weight_of(const BlockOf<BlockType::F16>& block, size_t /*i*/) {
  return half_to_float(block.bits);
}

float weight_of(const BlockOf<BlockType::BF16>& block, size_t /*i*/) {
  return bfloat_to_float(block.bits);
}

float weight_of(const BlockOf<BlockType::Q4_0>& block, size_t i) {
  return times_half(block.scale, bit_field<4, 16>(block.quants, i) - 8);
}

float weight_of(const BlockOf<BlockType::Q4_1>& block, size_t i) {
  return times_half(block.scale, bit_field<4, 16>(block.quants, i)) + half_to_float(block.offset);
}

float weight_of(const BlockOf<BlockType::Q5_0>& block, size_t i) {
  const int quant = bit_field<4, 16>(block.low, i) | bit_field<1, 1>(block.high, i) << 4;
  return times_half(block.scale, quant - 16);
}

float weight_of(const BlockOf<BlockType::Q5_1>& block, size_t i) {
  const int quant = bit_field<4, 16>(block.low, i) | bit_field<1, 1>(block.high, i) << 4;
  return times_half(block.scale, quant) + half_to_float(block.offset);
}

float weight_of(const BlockOf<BlockType::Q8_0>& block, size_t i) {
  return times_half(block.scale, block.quants[i]);
}

float weight_of(const BlockOf<BlockType::Q2_K>& block, size_t i) {
  const uint8_t group = block.groups[i / 16];
  return times_half(block.scale, (group & 15) * bit_field<2, 32>(block.quants, i)) -
         times_half(block.minimum_scale, group >> 4);
}

float weight_of(const BlockOf<BlockType::Q3_K>& block, size_t i) {
  const int group =
      bit_field<4, 8>(block.groups_low, i / 16) | bit_field<2, 4>(block.groups_high, i / 16) << 4;
  const int quant = bit_field<2, 32>(block.low, i) | bit_field<1, 32>(block.high, i) << 2;
  return times_half(block.scale, (group - 32) * (quant - 4));
}

// Q4_K and Q5_K. Groups 0 to 3 have the low six bits of a byte for each of their two numbers.
// Groups 4 to 7 have a nibble of the last four bytes, under the two bits that those left spare.
template <class Block>
float scaled_in_group(const Block& block, size_t group, int quant) {
  const uint8_t* bytes = block.groups + group % 4;
  const int scale = group < 4 ? bytes[0] & 63 : (bytes[8] & 15) | (bytes[0] >> 6) << 4;
  const int minimum = group < 4 ? bytes[4] & 63 : (bytes[8] >> 4) | (bytes[4] >> 6) << 4;
  return times_half(block.scale, scale * quant) - times_half(block.minimum_scale, minimum);
}

float weight_of(const BlockOf<BlockType::Q4_K>& block, size_t i) {
  return scaled_in_group(block, i / 32, bit_field<4, 32>(block.quants, i));
}

float weight_of(const BlockOf<BlockType::Q5_K>& block, size_t i) {
  const int quant = bit_field<4, 32>(block.low, i) | bit_field<1, 32>(block.high, i) << 4;
  return scaled_in_group(block, i / 32, quant);
}

float weight_of(const BlockOf<BlockType::Q6_K>& block, size_t i) {
  const int quant = bit_field<4, 64>(block.low, i) | bit_field<2, 32>(block.high, i) << 4;
  return times_half(block.scale, block.groups[i / 16] * (quant - 32));
}

int signed_from_grid(uint32_t entry, size_t i, bool negative) {
  const int magnitude = static_cast<uint8_t>(entry >> (i % 4 * 8));
  return negative ? -magnitude : magnitude;
}

float weight_of(const BlockOf<BlockType::IQ3_XXS>& block, size_t i) {
  uint32_t group = 0;
  std::memcpy(&group, block.groups + i / 32 * 4, sizeof group);
  uint32_t signs = (group >> (i / 8 % 4 * 7)) & 127;
  signs |= (std::popcount(signs) % 2) << 7;  // of eight weights, an even number is negative
  const int value =
      signed_from_grid(kIq3XxsGrid[block.entries[i / 4]], i, ((signs >> (i % 8)) & 1) != 0);
  return times_half(block.scale, (2 * static_cast<int>(group >> 28) + 1) * value) / 4;
}

float weight_of(const BlockOf<BlockType::IQ3_S>& block, size_t i) {
  const int entry = block.entries_low[i / 4] | bit_field<1, 1>(block.entries_high, i / 4) << 8;
  const int value = signed_from_grid(kIq3SGrid[entry], i, bit_field<1, 1>(block.signs, i) != 0);
  return times_half(block.scale, (2 * bit_field<4, 1>(block.groups, i / 32) + 1) * value);
}

float weight_of(const BlockOf<BlockType::IQ4_NL>& block, size_t i) {
  return times_half(block.scale, kIq4Levels[bit_field<4, 16>(block.levels, i)]);
}

float weight_of(const BlockOf<BlockType::IQ4_XS>& block, size_t i) {
  const int group =
      bit_field<4, 1>(block.groups_low, i / 32) | bit_field<2, 1>(block.groups_high, i / 32) << 4;
  return times_half(block.scale, (group - 32) * kIq4Levels[bit_field<4, 16>(block.levels, i)]);
}

// A byte is a fraction of 256 whose digits in base three are the trits. Multiplying by three
// drops the first digit.
int trit_in_run(const uint8_t* run, size_t length, size_t i) {
  constexpr std::array kPowersOfThree{1, 3, 9, 27, 81};
  return static_cast<uint8_t>(run[i % length] * kPowersOfThree[i / length]) * 3 / 256;
}

float weight_of(const BlockOf<BlockType::TQ1_0>& block, size_t i) {
  const int trit = i < 160   ? trit_in_run(block.trits, 32, i)
                   : i < 240 ? trit_in_run(block.trits + 32, 16, i - 160)
                             : trit_in_run(block.trits + 48, 4, i - 240);
  return times_half(block.scale, trit - 1);
}

float weight_of(const BlockOf<BlockType::TQ2_0>& block, size_t i) {
  return times_half(block.scale, bit_field<2, 32>(block.quants, i) - 1);
}

template <class Block>
void decode_as(const std::byte* blocks, size_t count, float* weights) {
  for (size_t b = 0; b < count; ++b) {
    Block block;
    std::memcpy(&block, blocks + b * sizeof block, sizeof block);
    for (size_t i = 0; i < Block::kWeights; ++i) *weights++ = weight_of(block, i);
  }
}

struct BlockCodec {
  BlockInfo info;
  void (*decode)(const std::byte* blocks, size_t count, float* weights);
};

template <BlockType Type>
constexpr BlockCodec codec_of(std::string_view name) {
  using Block = BlockOf<Type>;
  return {{Type, name, Block::kWeights, sizeof(Block)}, decode_as<Block>};
}

constexpr std::array kBlockCodecs{
    codec_of<BlockType::F32>("F32"),         codec_of<BlockType::F16>("F16"),
    codec_of<BlockType::Q4_0>("Q4_0"),       codec_of<BlockType::Q4_1>("Q4_1"),
    codec_of<BlockType::Q5_0>("Q5_0"),       codec_of<BlockType::Q5_1>("Q5_1"),
    codec_of<BlockType::Q8_0>("Q8_0"),       codec_of<BlockType::Q2_K>("Q2_K"),
    codec_of<BlockType::Q3_K>("Q3_K"),       codec_of<BlockType::Q4_K>("Q4_K"),
    codec_of<BlockType::Q5_K>("Q5_K"),       codec_of<BlockType::Q6_K>("Q6_K"),
    codec_of<BlockType::IQ3_XXS>("IQ3_XXS"), codec_of<BlockType::IQ4_NL>("IQ4_NL"),
    codec_of<BlockType::IQ3_S>("IQ3_S"),     codec_of<BlockType::IQ4_XS>("IQ4_XS"),
    codec_of<BlockType::BF16>("BF16"),       codec_of<BlockType::TQ1_0>("TQ1_0"),
    codec_of<BlockType::TQ2_0>("TQ2_0"),
};

constexpr auto kBlockInfos = [] {
  std::array<BlockInfo, kBlockCodecs.size()> infos{};
  for (size_t i = 0; i < infos.size(); ++i) infos[i] = kBlockCodecs[i].info;
  return infos;
}();

}  // namespace

std::span<const BlockInfo> block_types() { return kBlockInfos; }

const BlockInfo* find_block_info(uint32_t id) {
  for (const BlockInfo& info : kBlockInfos) {
    if (static_cast<uint32_t>(info.type) == id) return &info;
  }
  return nullptr;
}

const BlockInfo& block_info(BlockType type) {
  static constexpr BlockInfo kI2s{kI2sType, "I2_S", kTritGroup, kTritGroupBytes};
  static constexpr BlockInfo kPacked{kPackedType, "PACKED", 4, 1};
  if (has_matrix_scale(type)) return type == kI2sType ? kI2s : kPacked;
  const BlockInfo* info = find_block_info(static_cast<uint32_t>(type));
  if (info == nullptr) fail("there is no block type {}", static_cast<uint32_t>(type));
  return *info;
}

void decode_blocks(BlockType type, std::span<const std::byte> blocks, std::span<float> weights) {
  const BlockInfo& info = block_info(type);
  const size_t count = blocks.size() / info.bytes;
  if (has_matrix_scale(type) || blocks.size() % info.bytes != 0 ||
      weights.size() != count * info.weights) {
    fail("{} bytes of {} do not hold {} weights", blocks.size(), info.name, weights.size());
  }
  kBlockCodecs[&info - kBlockInfos.data()].decode(blocks.data(), count, weights.data());
}

}  // namespace lathe
