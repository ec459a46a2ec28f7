#include "tools/evaluate/forecast.h"

#include <gtest/gtest.h>

#include "engine/plan/expansion.h"
#include "models/registry.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

TEST(Forecast, TimesEachMatrixInTheFormThatThePlanGivesIt) {
  const TempFolder folder;
  const Checkpoint checkpoint(random_model("qwen3moe").write(folder.path() / "model.gguf"));
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  EngineOptions options;
  options.context_size = 256;
  options.codebooks = Codebooks::kExpanded;
  Plan plan = make_plan(*architecture, options, size_t{1} << 30);
  const auto codebook_work = [&](bool is_expanded) {
    double total = 0;
    for (const auto& [kind, multiply_adds] : prompt_work(*architecture, plan)) {
      if (kind.type == BlockType::IQ3_XXS && kind.is_expanded == is_expanded)
        total += multiply_adds;
    }
    return total;
  };
  const double all = codebook_work(false);
  EXPECT_GT(all, 0);
  EXPECT_EQ(codebook_work(true), 0);

  plan_expansion(plan, architecture->manifest(), options);
  EXPECT_EQ(codebook_work(true), all);
  EXPECT_EQ(codebook_work(false), 0);
  EXPECT_GT(forecast(*architecture, plan).prompt_seconds, 0);

  // The model has two such tensors, of one size.
  plan.weights.expanded_tensors.erase(plan.weights.expanded_tensors.begin());
  EXPECT_EQ(codebook_work(true), all / 2);
  EXPECT_EQ(codebook_work(false), all / 2);
}

}  // namespace
}  // namespace lathe::test
