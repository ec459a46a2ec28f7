#pragma once

#include <bit>
#include <cstdint>

// Conversions between float and the bit patterns of the two 16-bit formats. Narrowing rounds to
// the nearest value, ties to even.
namespace lathe {

constexpr float kLargestHalf = 65504.0F;

constexpr float half_to_float(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000) << 16;
  const uint32_t shifted = static_cast<uint32_t>(half & 0x7FFF) << 13;
  if ((half & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | shifted);
  const float magnitude = (half & 0x7C00) == 0 ? static_cast<float>(half & 0x3FF) * 0x1p-24F
                                               : std::bit_cast<float>(shifted + (112U << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(magnitude));
}

constexpr uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return sign | 0x7E00;
  if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) return sign | 0x7C00;
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats near one half are 2^-24 apart, as subnormal halves are, so the addition rounds.
    const float aligned = std::bit_cast<float>(magnitude) + 0.5F;
    return sign | (std::bit_cast<uint32_t>(aligned) - std::bit_cast<uint32_t>(0.5F));
  }
  return sign | ((magnitude - (112U << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13);
}

constexpr float bfloat_to_float(uint16_t bfloat) {
  return std::bit_cast<float>(static_cast<uint32_t>(bfloat) << 16);
}

constexpr uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return (bits >> 16) | 0x40;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

}  // namespace lathe
