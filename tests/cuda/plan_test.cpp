#include <gmock/gmock.h>

#include "base/strings.h"
#include "engine/plan/card_shortage.h"
#include "models/registry.h"
#include "support/random_model.h"
#include "support/support.h"

namespace lathe::test {
namespace {

using testing::HasSubstr;

constexpr size_t kAmple = size_t{1} << 36;

std::vector<cuda::CardInfo> cards_of(const std::vector<size_t>& sizes) {
  std::vector<cuda::CardInfo> cards;
  cards.reserve(sizes.size());
  for (const size_t bytes : sizes) cards.push_back({cards.size(), "made up", bytes, bytes});
  return cards;
}

std::vector<size_t> numbers_of(const std::vector<ChosenCard>& chosen) {
  return transformed(chosen, [](const ChosenCard& each) { return each.card.index; });
}

TEST(CardChoice, FollowsLlamaServersFlags) {
  std::vector<cuda::CardInfo> all = cards_of({1, 1, 1, 1});
  all[3].problem = "too old";
  const auto choose = [&](const std::function<void(GpuOptions&)>& change) {
    GpuOptions options;
    options.is_asked_for = true;
    change(options);
    return numbers_of(choose_cards(options, all));
  };
  using Numbers = std::vector<size_t>;
  EXPECT_EQ(choose([](auto& own) { own.main_card = 1; }), Numbers({1, 0, 2}));
  EXPECT_EQ(choose([](auto& own) { own.split = {1, 0, 2, 0, 0}; }), Numbers({0, 2}));
  EXPECT_EQ(choose([](auto& own) { own.cards = {2, 0}; }), Numbers({2, 0}));
  EXPECT_EQ(choose([](auto& own) { own.uses_only_main = true, own.main_card = 2; }), Numbers({2}));
  EXPECT_EQ(choose([](auto& own) { own.layers = 0; }), Numbers());
  EXPECT_EQ(choose([](auto& own) { own.cards.emplace(); }), Numbers());
  EXPECT_THAT(error_of([&] { choose([](auto& own) {
                               own.cards = {0, 3};
                             }); }),
              HasSubstr("CUDA3 (made up) cannot be used: too old"));
  EXPECT_THAT(error_of([&] { choose([](auto& own) {
                               own.cards = {0, 4};
                             }); }),
              HasSubstr("no card CUDA4"));
  EXPECT_THAT(error_of([&] { choose([](auto& own) { own.main_card = 4; }); }),
              HasSubstr("out of range for 4 cards"));
  EXPECT_THAT(error_of([&] { choose([](auto& own) { own.split.assign(5, 1); }); }),
              HasSubstr("5 parts for 4"));
}

class CardPlans : public testing::Test {
 protected:
  void open(const std::string& family) {
    checkpoint_.emplace(random_model(family).write(folder_.path() / "model.gguf"));
    architecture_ = describe(*checkpoint_);
    options.gpu.is_asked_for = true;
    options.threads = 2;
  }
  CardPlanner planner(const std::vector<size_t>& sizes) const {
    return {*architecture_, choose_cards(options.gpu, cards_of(sizes)), kAmple};
  }
  Plan plan(const std::vector<size_t>& sizes) const { return planner(sizes).plan(options); }
  // What one card needs for the options, with no room beyond the context.
  size_t need() const {
    EngineOptions least = options;
    least.cache_bytes = 0;
    return planner({kAmple}).plan(least).cards[0].bytes();
  }

  EngineOptions options;

 private:
  TempFolder folder_;
  std::optional<Checkpoint> checkpoint_;
  std::unique_ptr<Architecture> architecture_;
};

TEST_F(CardPlans, GiveEachLayerToOneDeviceInOrder) {
  open("smollm3");
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<size_t> sizes(1 + random() % 6);
    for (size_t& bytes : sizes) bytes = 300'000'000 + random() % 300'000'000;
    const size_t asked = 1 + random() % 7;
    options.gpu.layers = asked;
    const Plan made = plan(sizes);
    size_t next = 0;
    for (const CardShare& share : made.cards) {
      EXPECT_EQ(share.layers.begin, std::exchange(next, share.layers.end));
      EXPECT_LT(share.layers.begin, share.layers.end);
    }
    EXPECT_EQ(next, std::clamp<size_t>(asked - 1, 1, 4));
    EXPECT_EQ(made.layers, LayerRange({next, 4}));
    EXPECT_EQ(made.pipeline.stages, next == 4 ? made.cards.size() : 1);
  }
}

TEST_F(CardPlans, HaveRoomForTheTrainedLoopsAlone) {
  open("ouro");
  EXPECT_EQ(plan({kAmple}).depths.most_loops(), 3);
  options.loops = 5;
  EXPECT_EQ(plan({kAmple}).depths.most_loops(), 5);
}

TEST_F(CardPlans, FollowTheTensorSplit) {
  open("smollm3");
  options.gpu.split = {3, 1};
  EXPECT_EQ(plan({kAmple, kAmple}).cards[0].layers, LayerRange({0, 3}));
}

TEST_F(CardPlans, MoveExpertsToRamAndThenLayersOnlyIfLeftToChoose) {
  open("qwen3moe");
  options.context_size = 100;
  options.batch_size = 8;
  const size_t whole = need();
  EXPECT_TRUE(plan({whole}).host_experts.empty());
  EXPECT_THAT(plan({whole - 1}).host_experts, testing::Each(HasSubstr("blk.0.")));
  EXPECT_EQ(plan({whole - 1}).host_experts.size(), 3);
  options.gpu.cpu_expert_layers = 2;
  const size_t without_experts = need();
  options.gpu.cpu_expert_layers = 0;
  EXPECT_EQ(plan({without_experts}).layers.begin, 2);
  EXPECT_EQ(plan({without_experts - 1}).layers.begin, 1);
  options.gpu.layers = SIZE_MAX;
  EXPECT_TRUE(plan({whole - 1}).host_experts.empty());
}

TEST_F(CardPlans, TakeTheFirstOverrideThatMatchesAnExpert) {
  open("qwen3moe");
  options.gpu.overrides = {{R"(blk\.0\.)", false}, {"ffn_(up|down)_exps", true}};
  EXPECT_THAT(
      plan({kAmple}).host_experts,
      testing::UnorderedElementsAre("blk.1.ffn_gate_exps.weight", "blk.1.ffn_up_exps.weight",
                                    "blk.1.ffn_down_exps.weight"));
  options.gpu.overrides = {{"(", true}};
  EXPECT_THAT(error_of([&] { plan({kAmple}); }), HasSubstr("'(' is not a regular expression"));
}

TEST_F(CardPlans, WidenTheBatchOnlyForStreaming) {
  open("qwen3moe");
  EXPECT_EQ(plan({kAmple}).batch_size, 512);
  options.gpu.cpu_expert_layers = 1;
  options.gpu.streamed_rows = 1000;
  const bool can_stream = std::string_view(kernels::select("").name) != "portable";
  EXPECT_EQ(plan({kAmple}).batch_size, can_stream ? 4096 : 512);
  options.batch_size = 999;
  EXPECT_EQ(plan({kAmple}).streamed_rows, SIZE_MAX);
}

TEST_F(CardPlans, NameRemediesAndCutOnlyAContextThatNearlyFits) {
  open("smollm3");
  options.gpu.layers = SIZE_MAX;
  options.context_size = 99 * kContextStep;
  const CardPlanner tight = planner({need()});
  EXPECT_FALSE(find_shortage(tight, tight.plan(options), options));
  options.context_size = 100 * kContextStep;
  EXPECT_THAT(find_shortage(tight, tight.plan(options), options).value().message,
              testing::AllOf(testing::StartsWith("CUDA0 would need"),
                             testing::EndsWith("use --cache-type-k q8_0 --cache-type-v q8_0, or "
                                               "--ctx-size 101376, or --n-gpu-layers 4")));
  options.context_size = 132 * kContextStep;
  EXPECT_EQ(settle_card_plan(tight, options).context_size, 99 * kContextStep);
  ++options.context_size;
  EXPECT_THAT(error_of([&] { settle_card_plan(tight, options); }), HasSubstr("--ctx-size 101376"));
}

}  // namespace
}  // namespace lathe::test
