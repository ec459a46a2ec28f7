#include "formats/encode.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "formats/fitting.h"
#include "formats/packing.h"

namespace lathe {
namespace {

using fitting::all;
using fitting::Fit;
using fitting::Grid;
using fitting::Groups;
using fitting::kLanes;
using fitting::Lanes;
using fitting::Sweep;
using packing::kSuperblock;
using packing::SmallBlock;
using packing::store_block;
using packing::Superblock;

// How a type is quantised, and how hard its lines are looked for.
struct Recipe {
  Grid grid;
  Sweep quick;
  Sweep thorough;  // wider, as unimportant weights are worth clipping
  // For K types, a group's scale is the block's times a whole number in this range.
  int lowest_multiple = 0;
  int highest_multiple = 0;
};

uint16_t finite_half(float value) {
  return float_to_half(std::clamp(value, -kLargestHalf, kLargestHalf));
}

// Small halves are coarse, and a scale that was rounded down would clip.
uint16_t half_away_from_zero(float value) {
  const uint16_t half = finite_half(value);
  const float stored = std::abs(half_to_float(half));
  return stored < 0x1p-14F && stored < std::abs(value) ? half + 1 : half;
}

template <Grid Shape>
void round_to_levels(const float* weights, float scale, float offset, uint8_t* __restrict levels) {
  const float inverse = fitting::inverse_or_zero(scale);
  for (size_t i = 0; i < Shape.group_size; ++i) {
    const auto level =
        fitting::nearest_whole<float>((weights[i] - offset) * inverse, Shape.lowest, Shape.highest);
    levels[i] = static_cast<int>(level) - Shape.lowest;
  }
}

struct EncoderInput {
  static constexpr auto kEven = [] {
    std::array<float, 32> ones{};
    ones.fill(1);
    return ones;
  }();

  std::span<const float> weights;
  std::span<const float> importance;
  bool thorough;

  // The groups from weight `first` on. Lanes past the end repeat the last group.
  template <Grid Shape>
  Groups<Shape> groups(size_t first) const {
    typename Groups<Shape>::Pointers values{}, costs{};
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const size_t at =
          std::min(first + lane * Shape.group_size, weights.size() - Shape.group_size);
      values[lane] = &weights[at];
      costs[lane] = importance.empty() ? kEven.data() : &importance[at % importance.size()];
    }
    return {values, costs};
  }

  const Sweep& sweep(const Recipe& recipe) const {
    return thorough ? recipe.thorough : recipe.quick;
  }
};

template <class Block, const Recipe& Using>
void encode_small_blocks(const EncoderInput& input, std::byte* blocks) {
  const size_t count = input.weights.size() / Block::kWeights;
  for (size_t first = 0; first < count; first += kLanes) {
    const Fit fit = input.groups<Using.grid>(first * Block::kWeights).search(input.sweep(Using));
    for (size_t b = first; b < std::min(first + kLanes, count); ++b) {
      SmallBlock block;
      block.scale = half_away_from_zero(fit.scale[b - first]);
      block.offset = finite_half(fit.offset[b - first]);
      round_to_levels<Using.grid>(&input.weights[b * Block::kWeights], half_to_float(block.scale),
                                  half_to_float(block.offset), block.levels.data());
      store_block<Block>(block, blocks + b * sizeof(Block));
    }
  }
}

// The unit of which the largest of the fits' scales, or offsets, is `multiple` times.
uint16_t common_unit(std::span<const Fit> fits, Lanes Fit::*member, int multiple) {
  float largest = 0;
  for (const Fit& fit : fits) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const float value = (fit.*member)[lane];
      if (std::abs(value) > std::abs(largest)) largest = value;
    }
  }
  return half_away_from_zero(largest / multiple);
}

// Among the lines near `ideal` that a superblock can store, finds the one with the least error.
template <const Recipe& Using>
Fit best_storable(const Groups<Using.grid>& groups, const Fit& ideal, float scale_unit,
                  float offset_unit) {
  const auto multiple_near = [](Lanes value, float unit, int step) {
    return unit * fitting::nearest_whole(value * fitting::inverse_or_zero(unit) + all(step),
                                         all(Using.lowest_multiple), all(Using.highest_multiple));
  };
  constexpr bool kHasOffset = Using.grid.has_offset();
  constexpr int kScaleReach = kHasOffset ? 1 : 2;
  constexpr int kOffsetReach = kHasOffset ? 1 : 0;
  Fit best;
  for (int i = -kScaleReach; i <= kScaleReach; ++i) {
    const Lanes scale = multiple_near(ideal.scale, scale_unit, i);
    // Another scale wants the offset that keeps the middle level in its place.
    const Lanes offset = ideal.offset + (ideal.scale - scale) * (Using.grid.highest / 2.0F);
    for (int j = -kOffsetReach; j <= kOffsetReach; ++j) {
      best.keep_better(groups.measure(scale, multiple_near(offset, offset_unit, j)));
    }
  }
  return best;
}

template <const Recipe& Using>
Superblock quantize_superblock(const EncoderInput& input, size_t first) {
  constexpr Grid kGrid = Using.grid;
  constexpr size_t kSpan = kLanes * kGrid.group_size;
  std::array<Groups<kGrid>, kSuperblock / kSpan> groups;
  std::array<Fit, groups.size()> ideal;
  for (size_t i = 0; i < groups.size(); ++i) {
    groups[i] = input.groups<kGrid>(first + i * kSpan);
    ideal[i] = groups[i].search(input.sweep(Using));
  }
  Superblock block;
  constexpr int kFarthest = kGrid.has_offset() ? Using.highest_multiple : Using.lowest_multiple;
  block.scale = common_unit(ideal, &Fit::scale, kFarthest);
  block.offset = common_unit(ideal, &Fit::offset, kFarthest);
  const float scale_unit = half_to_float(block.scale);
  const float offset_unit = half_to_float(block.offset);
  const auto multiple = [](float value, float unit) {
    const auto whole = fitting::nearest_whole<float>(value * fitting::inverse_or_zero(unit),
                                                     Using.lowest_multiple, Using.highest_multiple);
    return static_cast<int>(whole) - Using.lowest_multiple;
  };
  for (size_t i = 0; i < groups.size(); ++i) {
    const Fit fit = best_storable<Using>(groups[i], ideal[i], scale_unit, offset_unit);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const size_t group = i * kLanes + lane;
      const size_t at = group * kGrid.group_size;
      block.scale_multiples[group] = multiple(fit.scale[lane], scale_unit);
      block.offset_multiples[group] = multiple(fit.offset[lane], offset_unit);
      round_to_levels<kGrid>(&input.weights[first + at], fit.scale[lane], fit.offset[lane],
                             &block.levels[at]);
    }
  }
  return block;
}

template <BlockType Type, const Recipe& Using>
void encode_quantized(const EncoderInput& input, std::byte* blocks) {
  using Block = BlockOf<Type>;
  if constexpr (Block::kWeights == kSuperblock) {
    for (size_t b = 0; b < input.weights.size() / kSuperblock; ++b) {
      store_block<Block>(quantize_superblock<Using>(input, b * kSuperblock),
                         blocks + b * sizeof(Block));
    }
  } else {
    encode_small_blocks<Block, Using>(input, blocks);
  }
}

template <uint16_t (*Narrow)(float)>
void encode_narrowed(const EncoderInput& input, std::byte* blocks) {
  for (const float weight : input.weights) {
    const uint16_t bits = Narrow(weight);
    std::memcpy(blocks, &bits, sizeof bits);
    blocks += sizeof bits;
  }
}

void encode_unchanged(const EncoderInput& input, std::byte* blocks) {
  std::copy_n(std::as_bytes(input.weights).data(), input.weights.size_bytes(), blocks);
}

constexpr Recipe kQ40{{32, -8, 7}, {-0.5F, 0.7F, 3}, {-1.5F, 2.5F, 21}};
constexpr Recipe kQ41{{32, 0, 15}, {-0.4F, 0.6F, 3}, {-0.6F, 1.5F, 7}};
constexpr Recipe kQ50{{32, -16, 15}, {-0.8F, 0.5F, 4}, {-3.0F, 3.0F, 25}};
constexpr Recipe kQ51{{32, 0, 31}, {-0.5F, 0.5F, 3}, {-1.0F, 1.5F, 7}};
// Without -128, which some engines' kernels cannot negate.
constexpr Recipe kQ80{{32, -127, 127}, {0, -1, 2}, {-12, 1, 27}};
constexpr Recipe kQ3K{{16, -4, 3}, {-0.8F, 1.0F, 7}, {-1.2F, 2.0F, 17}, -32, 31};
constexpr Recipe kQ4K{{32, 0, 15}, {-0.4F, 0.7F, 4}, {-0.6F, 1.5F, 7}, 0, 63};
constexpr Recipe kQ5K{{32, 0, 31}, {-0.6F, 0.6F, 4}, {-1.0F, 1.5F, 7}, 0, 63};
constexpr Recipe kQ6K{{16, -32, 31}, {-4.0F, 0.5F, 10}, {-6.0F, 2.0F, 25}, -128, 127};

using BlockEncoder = void (*)(const EncoderInput& input, std::byte* blocks);

BlockEncoder find_encoder(BlockType type) {
  using enum BlockType;
  static constexpr std::pair<BlockType, BlockEncoder> kEncoders[] = {
      {F32, encode_unchanged},
      {F16, encode_narrowed<float_to_half>},
      {BF16, encode_narrowed<float_to_bfloat>},
      {Q4_0, encode_quantized<Q4_0, kQ40>},
      {Q4_1, encode_quantized<Q4_1, kQ41>},
      {Q5_0, encode_quantized<Q5_0, kQ50>},
      {Q5_1, encode_quantized<Q5_1, kQ51>},
      {Q8_0, encode_quantized<Q8_0, kQ80>},
      {Q3_K, encode_quantized<Q3_K, kQ3K>},
      {Q4_K, encode_quantized<Q4_K, kQ4K>},
      {Q5_K, encode_quantized<Q5_K, kQ5K>},
      {Q6_K, encode_quantized<Q6_K, kQ6K>},
  };
  for (const auto& [known, encoder] : kEncoders) {
    if (known == type) return encoder;
  }
  return nullptr;
}

}  // namespace

size_t find_unencodable(BlockType type, std::span<const float> weights) {
  const float largest = type == BlockType::F32    ? std::numeric_limits<float>::max()
                        : type == BlockType::BF16 ? bfloat_to_float(0x7F7F)
                                                  : kLargestHalf;
  // By the bits, since this file is compiled as if there were no NaN.
  const auto is_encodable = [largest](float weight) {
    return (std::bit_cast<int32_t>(weight) & INT32_MAX) <= std::bit_cast<int32_t>(largest);
  };
  // Without an early exit, the usual case vectorises.
  int faults = 0;
  for (const float weight : weights) faults |= is_encodable(weight) ? 0 : 1;
  if (faults == 0) return weights.size();
  return std::find_if_not(weights.begin(), weights.end(), is_encodable) - weights.begin();
}

void encode_blocks(BlockType type, std::span<const float> weights, const Emphasis& emphasis,
                   std::span<std::byte> blocks) {
  const BlockInfo& info = block_info(type);
  const BlockEncoder encoder = find_encoder(type);
  if (encoder == nullptr) fail("lathe cannot write {}", info.name);
  if (weights.size() % info.weights != 0 || emphasis.importance.size() % info.weights != 0 ||
      blocks.size() != row_bytes(type, weights.size())) {
    fail("{} bytes of {} do not hold {} weights", blocks.size(), info.name, weights.size());
  }
  encoder({weights, emphasis.importance, emphasis.thorough}, blocks.data());
}

}  // namespace lathe
