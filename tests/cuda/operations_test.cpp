#include <gtest/gtest.h>

#include <cmath>

#include "cuda/cards.h"
#include "device/trials/rig.h"

namespace lathe::test {
namespace {

// The second emulated card runs its threads backwards. Pieces are tiny, so that there are many.
class OnCard : public testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    if (GetParam() >= count_test_cards()) GTEST_SKIP() << "there is only one card";
    card_ = cuda::open_card(cuda::describe_card(GetParam()), compute_, /*piece_bytes=*/20'000);
  }

  Compute compute_{kernels::select(""), 2};
  std::unique_ptr<Device> card_;
};

INSTANTIATE_TEST_SUITE_P(, OnCard, testing::Values(0, 1));

TEST_P(OnCard, EachOperationAgreesWithTheCpu) {
  for (const Trial& trial : device_trials()) {
    for (uint32_t seed = 1; seed <= 12; ++seed)
      EXPECT_EQ(difference_from_cpu(trial, *card_, compute_, seed), "")
          << trial.name << ", seed " << seed;
  }
}

TEST_P(OnCard, ExpertsOfEveryTypeHaveTheSameBitsWhereverTheyRun) {
  if (std::string_view(compute_.kernels.name) == "portable")
    GTEST_SKIP() << "this CPU does not fuse";
  uint32_t seed = 0;
  for (const BlockInfo& info : block_types()) {
    Rig rig(*card_, ++seed);
    const size_t count = rig.among({5, 9});
    const size_t width = round_up(40, info.weights);
    ExpertWeights weights{
        {count, 2},
        {rig.among<Activation>({Activation::kSilu, Activation::kRelu2, Activation::kGeluTanh,
                                Activation::kShiftedSwish}),
         rig.among<float>({30, HUGE_VALF})},
        {&rig.tensor(BlockType::F32, count, width)},
        {},
        rig.stack(info.type, count, width, width),
        rig.stack(rig.flag() ? info.type : BlockType::F16, count, width, width),
        rig.stack(info.type, count, width, width)};
    for (Tensor& matrix : weights.down.matrices) matrix.scale = rig.values(1)[0];
    if (info.type == BlockType::MXFP4 || rig.flag()) {
      for (Weight* bias : {&weights.gate_bias, &weights.up_bias, &weights.down_bias})
        bias->tensor = &rig.tensor(BlockType::F32, count, width);
    }
    if (info.type == BlockType::MXFP4) weights.activation = {Activation::kShiftedSwish, 7};
    Placement in_ram;
    for (const WeightStack* stack : {&weights.gate, &weights.up, &weights.down})
      in_ram.host_tensors.insert(stack->matrices[0].name);
    Placement streamed = in_ram;
    streamed.streamed_rows = 1;

    const Rows inputs = rig.rows(rig.among({1, 6, 30}), width);
    const std::vector<float> start = rig.values(inputs.count * width);
    for (const Placement& placement : {Placement(), in_ram, streamed}) {
      const std::unique_ptr<Experts> experts = card_->load_experts(weights, placement);
      const Rows out = rig.holding(start, width);
      card_->add_experts(*experts, *card_->route(*experts, inputs), inputs, out);
      rig.keep(out);
      EXPECT_NE(rig.results().back(), start) << info.name;
      EXPECT_EQ(rig.results().back(), rig.results().front()) << info.name;
    }
  }
}

}  // namespace
}  // namespace lathe::test
