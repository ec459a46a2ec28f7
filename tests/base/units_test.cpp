#include "base/units.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace lathe {
namespace {

TEST(Units, BytesHaveThreeDigitsInDecimalUnits) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'499), "999 kB");
  EXPECT_EQ(format_bytes(999'500), "1 MB");
  EXPECT_EQ(format_bytes(999'999), "1 MB");
  EXPECT_EQ(format_bytes(4'920'734'000), "4.92 GB");
  EXPECT_EQ(format_bytes(SIZE_MAX), "18.4 EB");
}

}  // namespace
}  // namespace lathe
