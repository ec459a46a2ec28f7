#include "cluster/shares.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "engine/plan/split.h"
#include "models/registry.h"
#include "support/support.h"

namespace lathe::test {
namespace {

using Sizes = std::vector<size_t>;

Sizes layer_counts(const Sizes& sizes, const Sizes& capacities, size_t last_cut = SIZE_MAX) {
  Sizes counts;
  size_t next = 0;
  for (const LayerRange& range : split_layers(sizes, capacities, last_cut)) {
    EXPECT_EQ(range.begin, std::exchange(next, range.end));
    counts.push_back(range.end - range.begin);
  }
  EXPECT_EQ(next, sizes.size());
  return counts;
}

TEST(Split, FollowsCapacitiesAndLeavesNoRankEmpty) {
  EXPECT_EQ(layer_counts(Sizes(32, 5), {100, 300}), Sizes({8, 24}));
  EXPECT_EQ(layer_counts({1, 1, 1, 1, 4, 4}, {9, 9, 9}), Sizes({4, 1, 1}));
  EXPECT_EQ(layer_counts(Sizes(10, 4'000'000'000), {0, 1'000'000'000'000, 0}), Sizes({1, 8, 1}));
  EXPECT_THAT(error_of([] {
                layer_counts({1, 1}, {1, 1, 1});
              }),
              testing::HasSubstr("2 layers, too few for 3 ranks"));
}

TEST(Split, KeepsLayersThatShareACacheTogether) {
  EXPECT_EQ(layer_counts(Sizes(35, 1), {1, 1, 1}, 13).back(), 22);
  EXPECT_EQ(layer_counts(Sizes(35, 1), {5, 30}, 13), Sizes({5, 30}));
  EXPECT_THAT(error_of([] { layer_counts(Sizes(7, 1), Sizes(4, 1), 2); }),
              testing::HasSubstr("layers 2 to 6 share a KV cache"));
}

TEST(Split, TakesCountsThatAddUpToTheLayersExactly) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    Sizes counts(2 + random() % 5);
    for (size_t& count : counts) count = 1 + random() % 30;
    const Sizes layers(std::accumulate(counts.begin(), counts.end(), size_t{0}), 1);
    EXPECT_EQ(layer_counts(layers, counts), counts);
  }
}

class Shares : public testing::Test {
 protected:
  std::vector<Plan> plan(const std::vector<cluster::RankMemory>& ranks, size_t projector = 0) {
    return cluster::plan_shares(*architecture, {}, ranks, projector);
  }

  static constexpr size_t kPlenty = size_t{1} << 30;
  const Checkpoint checkpoint{data_path("oracles/glm-dsa/model.gguf")};
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
};

TEST_F(Shares, AddUpToTheWholeModel) {
  const Plan whole = make_plan(*architecture, {}, kPlenty);
  const std::vector<Plan> shares = plan({{kPlenty}, {kPlenty}, {kPlenty}});
  size_t resident = 0;
  for (const Plan& share : shares) resident += share.weights.resident_bytes;
  EXPECT_EQ(resident, whole.weights.resident_bytes);
  const Plan leading = cluster::leading_plan(shares);
  EXPECT_EQ(leading.weights.total_bytes, whole.weights.total_bytes);
  EXPECT_EQ(leading.weights.read_bytes, whole.weights.read_bytes);
  EXPECT_EQ(leading.cache_bytes_per_token, whole.cache_bytes_per_token);
}

TEST_F(Shares, FollowTheMemoryThatIsLeftForLayers) {
  EXPECT_EQ(plan({{kPlenty}, {kPlenty}})[0].layers.end, 2);
  EXPECT_EQ(plan({{4 * kPlenty}, {kPlenty}})[0].layers.end, 3);
  EXPECT_EQ(plan({{kPlenty}, {kPlenty, kPlenty / 4}})[0].layers.end, 3);
  EXPECT_EQ(plan({{kPlenty}, {kPlenty}}, kPlenty / 4 * 3)[0].layers.end, 1);
}

TEST_F(Shares, HaveThePagesThatTheTightestRankCanHold) {
  const std::vector<Plan> roomy = plan({{kPlenty}, {kPlenty / 1000}});
  const std::vector<Plan> tight = plan({{kPlenty}, {roomy[1].weights.resident_bytes + 100'000}});
  EXPECT_LT(tight[0].pages(), plan({{kPlenty}, {kPlenty}})[0].pages());
  EXPECT_EQ(tight[0].pages(), tight[1].pages());
  EXPECT_EQ(tight[0].context_size, tight[1].context_size);
}

}  // namespace
}  // namespace lathe::test
