#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lathe {
namespace {

// Every finite value survives the round trip, and the floats around each midpoint go to the
// nearer neighbour, or to the even one.
void expect_nearest_even(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t largest) {
  for (uint16_t low = 0; low < largest; ++low) {
    const float value = widen(low);
    const float middle = value + (widen(low + 1) - value) / 2;
    ASSERT_EQ(narrow(value), low);
    ASSERT_EQ(narrow(-value), low | 0x8000);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), low);
    ASSERT_EQ(narrow(middle), low + low % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), low + 1);
  }
}

TEST(Half, WidensEveryFiniteValueByItsDefinition) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double value =
        exponent == 0 ? std::ldexp(bits, -24) : std::ldexp(1024 + bits % 1024, exponent - 25);
    ASSERT_EQ(half_to_float(bits), value);
    ASSERT_EQ(half_to_float(bits | 0x8000), -value);
  }
}

TEST(Half, NarrowsToNearestEven) {
  expect_nearest_even(half_to_float, float_to_half, 0x7BFF);
  expect_nearest_even(bfloat_to_float, float_to_bfloat, 0x7F7F);
}

TEST(Half, KeepsInfinitiesAndNans) {
  EXPECT_EQ(half_to_float(float_to_half(65519.0F)), kLargestHalf);
  EXPECT_EQ(half_to_float(float_to_half(65520.0F)), INFINITY);
  EXPECT_EQ(half_to_float(float_to_half(-INFINITY)), -INFINITY);
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(-INFINITY)), -INFINITY);
  for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(half_to_float(float_to_half(std::bit_cast<float>(nan)))));
    EXPECT_TRUE(std::isnan(bfloat_to_float(float_to_bfloat(std::bit_cast<float>(nan)))));
  }
}

}  // namespace
}  // namespace lathe
