#include "base/progress.h"

#include <gtest/gtest.h>

namespace lathe {
namespace {

TEST(Progress, StatesTheShareTheRateAndTheTimeLeft) {
  using Unit = ProgressState::Unit;
  EXPECT_EQ((ProgressState{"pulling", Unit::kBytes, 4'000'000'000, 1'000'000'000, 5e8}).line(),
            "pulling: 25% (1 GB of 4 GB), 500 MB/s, 0:06 left");
  EXPECT_EQ((ProgressState{"chunks", Unit::kItems, 4000, 339, 1}).line(),
            "chunks: 8% (339 of 4000), 1:01:01 left");
  EXPECT_EQ((ProgressState{"chunks", Unit::kItems, 0, 0, 0}).line(), "chunks: 100% (0 of 0)");
}

TEST(Progress, TheBarNeverFillsTheLine) {
  const ProgressState state{"chunks", ProgressState::Unit::kItems, 10, 5, 0};
  EXPECT_EQ(state.bar(80), "chunks [==========          ] 50% (5 of 10)");
  for (size_t columns = 1; columns < 100; ++columns) EXPECT_LT(state.bar(columns).size(), columns);
}

}  // namespace
}  // namespace lathe
