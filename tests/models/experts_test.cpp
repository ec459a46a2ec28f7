#include <gmock/gmock.h>

#include "models/early_verdict.h"

namespace lathe::test {
namespace {

TEST(ExpertFamilies, RefuseVariantsBeforeTheirWeightsAreThere) {
  const std::vector<std::array<std::string, 3>> cases{
      {"gpt-oss", R"({"swiglu_alpha": 1})", "swiglu_alpha must be 1.702"},
      {"gpt-oss", R"({"rope_parameters": null})", "rope_scaling is missing"},
      {"gpt-oss", R"({"layer_types": ["chunked_attention"]})", "layer_types must have"},
      {"inkling", R"({"q_bias": true})", "q_bias must be false"},
      {"inkling", R"({"scoring_func": "softmax"})", "scoring_func must be"},
      {"inkling", R"({"loop_config": {"core_start": 3}})", "multiple of 2"},
      {"inkling", R"({"loop_config": {"core_end": 2}})", "core_end must be"},
      {"deepseek-v3", R"({"scoring_func": "softmax"})", "scoring_func must be \"sigmoid\""},
      {"deepseek-v3", R"({"topk_method": "greedy"})", "topk_method must be \"noaux_tc\""},
      {"deepseek-v3", R"({"moe_layer_freq": 2})", "moe_layer_freq must be 1"},
      {"deepseek-v3", R"({"rope_interleave": false})", "rope_interleave is false"},
      {"deepseek-v3", R"({"rope_parameters": {"llama_4_scaling_beta": 0.1}})", "temperature"},
      {"deepseek-v3", R"({"n_group": 5})", "into equal groups"},
      {"deepseek-v3", R"({"n_group": 16, "topk_group": 8})", "of two or more"},
      {"deepseek-v32", R"({"n_group": 8, "topk_group": 1})", "must hold its 4 experts"}};
  for (const auto& [oracle, patch, message] : cases)
    EXPECT_THAT(early_verdict(oracle, patch), testing::HasSubstr(message)) << patch;
}

TEST(ExpertFamilies, OnlyGptOssMayHaveMxfp4InAFolder) {
  const auto verdict = [](const char* type) {
    const Json config{{"model_type", type}, {"quantization_config", {{"quant_method", "mxfp4"}}}};
    return error_of([&] { refuse_foreign_quantization(config, "config.json"); });
  };
  EXPECT_THAT(verdict("qwen3_moe"), testing::HasSubstr("quantised with MXFP4"));
  EXPECT_THAT(verdict("gpt_oss"), testing::Not(testing::HasSubstr("MXFP4")));
}

}  // namespace
}  // namespace lathe::test
