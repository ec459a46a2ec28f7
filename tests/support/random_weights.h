#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "base/half.h"
#include "formats/block_type.h"
#include "formats/ternary_tensor.h"

namespace lathe::test {

// The types that `Kernels::matrix` takes.
inline std::vector<BlockInfo> matrix_types() {
  std::vector types(block_types().begin(), block_types().end());
  std::erase_if(types, [](const BlockInfo& info) { return is_ternary(info.type); });
  return types;
}

inline std::vector<float> random_floats(size_t count, std::mt19937& random, float deviation = 1) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline std::vector<float> decoded(BlockType type, std::span<const std::byte> blocks) {
  std::vector<float> weights(blocks.size() / block_info(type).bytes * block_info(type).weights);
  decode_blocks(type, blocks, weights);
  return weights;
}

// Where a quantised block keeps its f16 scales.
inline std::vector<size_t> scale_offsets(BlockType type) {
  using enum BlockType;
  const size_t bytes = block_info(type).bytes;
  if (type == Q4_1 || type == Q5_1 || type == Q4_K || type == Q5_K) return {0, 2};
  if (type == Q2_K) return {bytes - 4, bytes - 2};
  if (type == Q3_K || type == Q6_K || type == TQ1_0 || type == TQ2_0 || type == PTQ1_0)
    return {bytes - 2};
  return {0};
}

inline void set_scales(BlockType type, std::span<std::byte> block, float scale) {
  if (type == BlockType::MXFP4) {
    block[0] = static_cast<std::byte>(128 + std::lround(std::log2(scale)));
    return;
  }
  if (type == BlockType::NVFP4) {
    // Each group keeps its fraction, and the lowest bit of its exponent.
    const long exponent = std::clamp(std::lround(std::log2(scale)) + 8, 0L, 14L);
    for (std::byte& group : block.first(4)) {
      group = static_cast<std::byte>((exponent << 3) + (std::to_integer<int>(group) & 15));
    }
    return;
  }
  if (type == BlockType::IQ1_M) {
    for (size_t part = 0; part < 4; ++part) {
      std::byte& byte = block[49 + 2 * part];
      byte = (byte & std::byte{15}) | static_cast<std::byte>(float_to_half(scale) >> 4 * part << 4);
    }
    return;
  }
  for (const size_t offset : scale_offsets(type)) {
    const uint16_t half = float_to_half(offset % 4 == 0 ? scale : -0.7F * scale);
    std::memcpy(&block[offset], &half, sizeof half);
  }
}

inline void set_float(BlockType type, std::span<std::byte> weight, float value) {
  const uint16_t half = type == BlockType::F16 ? float_to_half(value) : float_to_bfloat(value);
  std::memcpy(weight.data(), weight.size() == 2 ? static_cast<const void*>(&half) : &value,
              weight.size());
}

// `count` weights of about that size. Quantised blocks have random bits but for their scales.
inline std::vector<std::byte> random_blocks(BlockType type, size_t count, std::mt19937& random,
                                            float deviation = 1) {
  const BlockInfo& info = block_info(type);
  std::vector<std::byte> bytes(row_bytes(type, count));
  std::normal_distribution<float> normal(0, deviation);
  for (size_t offset = 0; offset < bytes.size(); offset += info.bytes) {
    const std::span block(&bytes[offset], info.bytes);
    if (info.weights == 1) {
      set_float(type, block, normal(random));
      continue;
    }
    for (std::byte& byte : block) byte = static_cast<std::byte>(random());
    set_scales(type, block, 1);
    const std::vector<float> unit = decoded(type, block);
    const float squares = std::inner_product(unit.begin(), unit.end(), unit.begin(), 1.0F);
    set_scales(type, block, deviation / std::sqrt(squares / unit.size()));
  }
  return bytes;
}

}  // namespace lathe::test
