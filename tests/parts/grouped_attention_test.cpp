#include "parts/grouped_attention.h"

#include "device/on_cpu.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

class AttentionPart : public testing::Test {
 protected:
  static constexpr size_t kWidth = 512;
  static constexpr uint32_t kPositions = 70;

  GroupedAttention of_layer(size_t layer) const {
    const auto matrix = [&](const char* role) -> LinearWeights {
      return {{checkpoint_.find(fmt::format("blk.{}.attn_{}.weight", layer, role))}};
    };
    GroupedAttention attention;
    attention.shape = {8, 2, 64};
    attention.rope = RopeSettings{.channels = 64};
    attention.query = matrix("q");
    attention.key = matrix("k");
    attention.value = matrix("v");
    attention.output = matrix("output");
    return attention;
  }

  // Gives each part the inputs in turn, and returns the last row of the last one's result.
  std::vector<float> run(std::initializer_list<const Part*> parts) {
    const Placement placement;
    PartLoader loader{*cpu.device, placement};
    CacheLayout layout;
    for (const Part* part : parts) {
      for (const StreamShape& shape : part->streams({}))
        loader.streams[part].push_back(layout.add(shape));
    }
    cpu.open_cache(layout, kPositions);
    Batch batch(*cpu.device, *cpu.cache, kWidth);
    batch.begin(cpu.pass);
    for (const Part* part : parts) {
      cpu.device->upload(inputs, batch.x);
      Branch branch(batch, nullptr, nullptr, /*stores_last=*/false);
      part->load(loader)->add_to(branch);
      branch.join();
    }
    return cpu.device->download(batch.x.slice(kPositions - 1, 1));
  }

  OnCpu cpu{kernels::select("")};
  std::mt19937 random{1};
  std::vector<float> inputs = random_floats(kPositions * kWidth, random);

 private:
  TempFolder folder_;
  Checkpoint checkpoint_{random_model("llama").write(folder_.path() / "model.gguf")};
};

TEST_F(AttentionPart, WithoutRopeEqualsOneWhoseRopeStandsStill) {
  GroupedAttention attention = of_layer(0);
  const std::vector<float> turned = run({&attention});
  attention.rope->divisors.assign(32, HUGE_VALF);
  const std::vector<float> still = run({&attention});
  attention.rope.reset();
  EXPECT_EQ(run({&attention}), still);
  EXPECT_NE(turned, still);
}

TEST_F(AttentionPart, MayTurnOnlyTheLeadingChannelsOfAHead) {
  constexpr size_t kTurned = 16;
  const Rope rope(*cpu.device, {.channels = kTurned});
  const Rows angles = cpu.rows_of(std::vector<float>(kTurned), kTurned);
  rope.write_angles(*cpu.device, {}, std::array{Row{.position = 9}}, angles);
  const Rows heads = cpu.rows_of(std::span(inputs).first(kWidth), kWidth);
  cpu.device->rotate(heads, {64}, angles);
  const std::vector<float> turned = cpu.device->download(heads);
  for (size_t i = 0; i < kWidth; ++i) {
    const size_t channel = i % 64;
    const double angle = 9 * std::pow(10000.0, -2.0 * (channel % (kTurned / 2)) / kTurned);
    double expected = inputs[i];
    if (channel < kTurned) {
      const double other =
          channel < kTurned / 2 ? -inputs[i + kTurned / 2] : inputs[i - kTurned / 2];
      expected = inputs[i] * std::cos(angle) + other * std::sin(angle);
    }
    ASSERT_NEAR(turned[i], expected, 1e-5) << i;
  }
}

TEST_F(AttentionPart, MayReadTheKeysAndValuesOfAnEarlierOne) {
  const auto earlier = std::make_shared<const GroupedAttention>(of_layer(0));
  GroupedAttention repeating = of_layer(1);
  repeating.key = earlier->key;
  repeating.value = earlier->value;
  GroupedAttention sharing = of_layer(1);
  sharing.key = sharing.value = {};
  sharing.kv_from = earlier;
  EXPECT_TRUE(sharing.streams({}).empty());
  EXPECT_EQ(run({earlier.get(), &sharing}), run({&repeating}));
  EXPECT_THAT(error_of([&] { run({&sharing}); }), testing::HasSubstr("--layer-split"));
}

}  // namespace
}  // namespace lathe::test
