#include "models/early_verdict.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

TEST(Glm5Next, RefusesVariantsBeforeItsWeightsAreThere) {
  const std::vector<std::array<std::string, 2>> cases{
      {R"({"mhc": false})", "mhc must be true"},
      {R"({"qk_rope_head_dim": 16})", "has no RoPE"},
      {R"({"index_kpool": 3})", "index_kpool is 3"},
      {R"({"index_kpool_always_select_tail": false})", "the incomplete group"},
      {R"({"indexer_types": ["full", "shared", "F", "F", "F", "F"]})", "first attention layer"},
      {R"({"layer_types": ["linear_attention"]})", "linear or indexed"},
      {R"({"linear_attn_config": {"gate_lower_bound": 1}})", "must be a negative number"},
      {R"({"linear_attn_config": {"head_dim": 513}})", "may be 512 at most"},
      {R"({"hc_sinkhorn_iters": 1001})", "may be 1000 at most"},
      {R"({"swiglu_limit": 0})", "one positive number"},
      {R"({"n_group": 7})", "into equal groups"}};
  for (const auto& [patch, message] : cases) {
    EXPECT_THAT(early_verdict("glm5-next", patch), testing::HasSubstr(message)) << patch;
  }
}

TEST(Glm5Next, RefusesLimitsThatDifferBetweenLayers) {
  const TempFolder folder;
  TensorFile file = random_model("glm5-next");
  file.metadata.set("glm5-next.swiglu_clamp_shexp", std::vector{2.0F, 3.0F});
  const Checkpoint checkpoint(file.write(folder.path() / "model.gguf"));
  EXPECT_THAT(error_of([&] { describe(checkpoint); }), testing::HasSubstr("one positive number"));
}

}  // namespace
}  // namespace lathe::test
