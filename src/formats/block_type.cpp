#include "formats/block_type.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "formats/blocks.h"
#include "formats/codebooks.h"
#include "formats/integer_tables.h"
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

// Weight `i % 8` of an entry of an IQ1 or IQ2 grid.
int field_of_entry(uint16_t entry, size_t i) { return (entry >> (i % 8 * 2)) & 3; }

// An IQ1 weight is a trit that is shifted by an eighth, up or down.
float iq1_weight(uint16_t half, int group, int entry, size_t i, bool shifts_down) {
  const int eighths = 8 * (field_of_entry(kIq1Grid[entry], i) - 1) + (shifts_down ? -1 : 1);
  return times_half(half, (2 * group + 1) * eighths) / 8;
}

float weight_of(const BlockOf<BlockType::IQ1_S>& block, size_t i) {
  const int group = block.groups[i / 32];
  const int entry = block.entries_low[i / 8] | ((group >> (i / 8 % 4 * 3)) & 7) << 8;
  return iq1_weight(block.scale, (group >> 12) & 7, entry, i, group >> 15 != 0);
}

float weight_of(const BlockOf<BlockType::IQ1_M>& block, size_t i) {
  uint16_t scale = 0;
  for (size_t part = 0; part < 4; ++part) scale |= block.groups[part] >> 12 << 4 * part;
  const int group = (block.groups[i / 64] >> (i / 16 % 4 * 3)) & 7;
  const int high = bit_field<4, 1>(block.entries_high, i / 8);
  return iq1_weight(scale, group, block.entries_low[i / 8] | (high & 7) << 8, i, high >= 8);
}

// Seven signs give the eighth, since an even number of the weights is negative.
bool is_negative_of_seven(uint32_t signs, size_t i) {
  return (i % 8 == 7 ? std::popcount(signs & 127) : signs >> (i % 8)) % 2 != 0;
}

float iq2_weight(uint16_t half, int group, uint16_t entry, size_t i, bool negative) {
  const int magnitude = kIq2Magnitudes[field_of_entry(entry, i)];
  return times_half(half, (2 * group + 1) * (negative ? -magnitude : magnitude)) / 8;
}

float weight_of(const BlockOf<BlockType::IQ2_XXS>& block, size_t i) {
  const uint8_t* group = block.groups[i / 32];
  uint32_t word = 0;
  std::memcpy(&word, group + 4, sizeof word);
  return iq2_weight(block.scale, static_cast<int>(word >> 28), kIq2XxsGrid[group[i / 8 % 4]], i,
                    is_negative_of_seven(word >> (i / 8 % 4 * 7), i));
}

float weight_of(const BlockOf<BlockType::IQ2_XS>& block, size_t i) {
  const uint16_t entry = block.entries[i / 8];
  return iq2_weight(block.scale, bit_field<4, 1>(block.groups, i / 16), kIq2XsGrid[entry & 511], i,
                    is_negative_of_seven(entry >> 9, i));
}

float weight_of(const BlockOf<BlockType::IQ2_S>& block, size_t i) {
  const int entry = block.entries_low[i / 8] | bit_field<2, 1>(block.entries_high, i / 8) << 8;
  return iq2_weight(block.scale, bit_field<4, 1>(block.groups, i / 16), kIq2SGrid[entry], i,
                    bit_field<1, 1>(block.signs, i) != 0);
}

int signed_from_grid(uint32_t entry, size_t i, bool negative) {
  const int magnitude = static_cast<uint8_t>(entry >> (i % 4 * 8));
  return negative ? -magnitude : magnitude;
}

float weight_of(const BlockOf<BlockType::IQ3_XXS>& block, size_t i) {
  uint32_t group = 0;
  std::memcpy(&group, block.groups + i / 32 * 4, sizeof group);
  const bool negative = is_negative_of_seven(group >> (i / 8 % 4 * 7), i);
  const int value = signed_from_grid(kIq3XxsGrid[block.entries[i / 4]], i, negative);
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

// TQ1_0 and PTQ1_0 have three runs, of 8, 4 and 1 units.
template <class Block>
float scaled_trit(const Block& block, size_t i) {
  constexpr size_t kUnit = Block::kWeights / 64;
  const int trit = i < 40 * kUnit ? trit_in_run(block.trits, 8 * kUnit, i)
                   : i < 60 * kUnit
                       ? trit_in_run(block.trits + 8 * kUnit, 4 * kUnit, i - 40 * kUnit)
                       : trit_in_run(block.trits + 12 * kUnit, kUnit, i - 60 * kUnit);
  return times_half(block.scale, trit - 1);
}

float weight_of(const BlockOf<BlockType::TQ1_0>& block, size_t i) { return scaled_trit(block, i); }

float weight_of(const BlockOf<BlockType::PTQ1_0>& block, size_t i) { return scaled_trit(block, i); }

float weight_of(const BlockOf<BlockType::TQ2_0>& block, size_t i) {
  return times_half(block.scale, bit_field<2, 32>(block.quants, i) - 1);
}

float weight_of(const BlockOf<BlockType::Q1_0>& block, size_t i) {
  return times_half(block.scale, 2 * bit_field<1, 1>(block.signs, i) - 1);
}

float weight_of(const BlockOf<BlockType::Q2_0>& block, size_t i) {
  return times_half(block.scale, bit_field<2, 1>(block.quants, i) - 1);
}

float weight_of(const BlockOf<BlockType::PQ2_0>& block, size_t i) {
  return times_half(block.scale, bit_field<2, 1>(block.quants, i) - 1);
}

float weight_of(const BlockOf<BlockType::MXFP4>& block, size_t i) {
  const float level = kFp4Levels[bit_field<4, 16>(block.levels, i)];
  return std::ldexp(level, block.exponent - 128);
}

// A group's scale has four bits of exponent and three of fraction. The code of NaN counts as zero.
float weight_of(const BlockOf<BlockType::NVFP4>& block, size_t i) {
  const int code = block.groups[i / 16] == 0x7F ? 0 : block.groups[i / 16];
  const int exponent = (code >> 3) & 15;
  const int significand = exponent == 0 ? 2 * (code & 7) : 8 + (code & 7);
  const float level = kFp4Levels[bit_field<4, 8>(block.levels, i)];
  return std::ldexp(static_cast<float>(significand) * level, exponent - 11);
}

template <class Block>
void decode_as(const std::byte* blocks, size_t count, float* weights) {
  for (size_t b = 0; b < count; ++b) {
    Block block;
    std::memcpy(&block, blocks + b * sizeof block, sizeof block);
    for (size_t i = 0; i < Block::kWeights; ++i) *weights++ = weight_of(block, i);
  }
}

template <class Integer>
void decode_integers(const std::byte* stored, size_t count, float* values) {
  for (size_t i = 0; i < count; ++i) {
    Integer value = 0;
    std::memcpy(&value, stored + i * sizeof value, sizeof value);
    values[i] = static_cast<float>(value);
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
    codec_of<BlockType::IQ2_XXS>("IQ2_XXS"), codec_of<BlockType::IQ2_XS>("IQ2_XS"),
    codec_of<BlockType::IQ3_XXS>("IQ3_XXS"), codec_of<BlockType::IQ1_S>("IQ1_S"),
    codec_of<BlockType::IQ4_NL>("IQ4_NL"),   codec_of<BlockType::IQ3_S>("IQ3_S"),
    codec_of<BlockType::IQ2_S>("IQ2_S"),     codec_of<BlockType::IQ4_XS>("IQ4_XS"),
    codec_of<BlockType::IQ1_M>("IQ1_M"),     codec_of<BlockType::BF16>("BF16"),
    codec_of<BlockType::TQ1_0>("TQ1_0"),     codec_of<BlockType::TQ2_0>("TQ2_0"),
    codec_of<BlockType::MXFP4>("MXFP4"),     codec_of<BlockType::NVFP4>("NVFP4"),
    codec_of<BlockType::Q1_0>("Q1_0"),       codec_of<BlockType::Q2_0>("Q2_0"),
    codec_of<BlockType::PQ2_0>("PQ2_0"),     codec_of<BlockType::PTQ1_0>("PTQ1_0"),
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
  static constexpr BlockInfo kInt32{kInt32Type, "I32", 1, sizeof(int32_t)};
  static constexpr BlockInfo kInt64{kInt64Type, "I64", 1, sizeof(int64_t)};
  if (is_integer(type)) return type == kInt32Type ? kInt32 : kInt64;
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
  if (type == kInt32Type) return decode_integers<int32_t>(blocks.data(), count, weights.data());
  if (type == kInt64Type) return decode_integers<int64_t>(blocks.data(), count, weights.data());
  kBlockCodecs[&info - kBlockInfos.data()].decode(blocks.data(), count, weights.data());
}

}  // namespace lathe
