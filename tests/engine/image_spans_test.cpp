#include "device/image_spans.h"

#include "engine/hashing_model.h"
#include "engine/identity_cases.h"

namespace lathe::test {
namespace {

TEST(ImageSpans, TimeGoesOnByTheLongerSideOfAGrid) {
  const std::vector<ImageSpan> images{{2, 6, 3}, {9, 4, 0, true}, {14, 8, 2}};
  using Coordinates = std::array<uint32_t, 3>;
  EXPECT_EQ(grid_coordinates(images, 1), (Coordinates{1, 1, 1}));
  EXPECT_EQ(grid_coordinates(images, 7), (Coordinates{2, 3, 4}));
  EXPECT_EQ(grid_coordinates(images, 8), (Coordinates{5, 5, 5}));
  EXPECT_EQ(grid_coordinates(images, 20), (Coordinates{11, 14, 11}));
  EXPECT_EQ(grid_coordinates(images, 22), (Coordinates{15, 15, 15}));
}

TEST(ImageSpans, NoPassEndsInsideAWholeImage) {
  HashingModel model({.pages = 20, .rows = 50, .readouts = 8, .sequences = 2});
  model.add(counting(100)).images = {{30, 40, 0, true}};
  EXPECT_EQ(model.run().pass.rows.size(), 30);
  model.add(counting(1, 500));
  EXPECT_EQ(model.run(5).pass.rows.size(), 1 + 40);
  EXPECT_EQ(model.run(5).pass.rows.size(), 1 + 5);
}

TEST(ImageSpans, ShorterPromptsCannotStarveAWholeImage) {
  HashingModel model({.pages = 20, .rows = 50, .readouts = 8, .sequences = 2});
  Sequence& oldest = model.add(counting(200));
  oldest.images = {{0, 40, 0, true}};
  model.add(counting(60, 500)).images = {{0, 20, 0, true}};
  model.run();
  EXPECT_GE(oldest.frontier().complete(), 40);
}

// One image crosses a page and a segment of attention, and cached prefixes end inside both.
TEST(ImageSpans, LeaveLogitsIndependentOfBatchesCompanyAndCacheHits) {
  constexpr size_t kLength = 300;
  const IdentityFiles files;
  for (const char* family : {"qwen35", "qwen4exp", "gemma3", "gemma4"}) {
    const bool is_whole = std::string_view(family).starts_with("gemma");
    const auto with_images = [&](size_t first_readout) {
      Sequence sequence = random_sequence(kLength, 1, first_readout);
      sequence.images = {{5, 12, is_whole ? 0U : 4U, is_whole},
                         {245, 21, is_whole ? 0U : 3U, is_whole}};
      return sequence;
    };
    const Checkpoint checkpoint(files.write(family));
    const auto from_cold = [&](const Sequence& sequence) {
      LoneRunner runner(checkpoint, files.options_for({family}, 1, 512));
      Scheduler scheduler = scheduler_for(runner);
      return run_together(runner, scheduler, {sequence});
    };
    const std::vector<float> alone = from_cold(with_images(0));
    ASSERT_EQ(alone.size(), kLength * kRandomVocabulary);
    EXPECT_FALSE(alone == from_cold(random_sequence(kLength, 1))) << family;

    LoneRunner runner(checkpoint, files.options_for({family}, 2, 25));
    Scheduler scheduler = scheduler_for(runner);
    for (const size_t cached : {0, 10, 250, 280}) {
      EXPECT_TRUE(run_together(runner, scheduler, {random_sequence(33, 2), with_images(cached)}) ==
                  std::vector(alone.begin() + cached * kRandomVocabulary, alone.end()))
          << family << " after " << cached;
    }
  }
}

}  // namespace
}  // namespace lathe::test
