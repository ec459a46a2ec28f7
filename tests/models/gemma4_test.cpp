#include "base/profile.h"
#include "device/on_cpu.h"
#include "models/decoder.h"
#include "models/early_verdict.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

TEST(Gemma4, RefusesVariantsBeforeItsWeightsAreThere) {
  const std::vector<std::array<std::string, 3>> cases{
      {"gemma4", R"({"use_bidirectional_attention": "all"})", "marks an embedding model"},
      {"gemma4", R"({"hidden_activation": "gelu"})", "runs with gelu_pytorch_tanh"},
      {"gemma4", R"({"num_kv_shared_layers": 6})", "makes layer 1 share a KV cache"},
      {"gemma4", R"({"num_kv_shared_layers": 99})", "makes layer 0 share a KV cache"},
      {"gemma4", R"({"vocab_size_per_layer_input": 300})", "must equal vocab_size"},
      {"gemma4", R"({"hidden_size_per_layer_input": 513})", "512 at most"},
      {"gemma4", R"({"pad_token_id": 400})", "must be a token of the vocabulary"},
      {"gemma4", R"({"layer_types": ["full_attention"]})", "for each layer"},
      {"gemma4", R"({"per_layer_config": {"3": {"head_dim": 64}}})", "the same heads"},
      {"gemma4", R"({"per_layer_config": {"0": {"sliding_window": 3}}})",
       "per_layer_config.0.sliding_window cannot differ"},
      {"gemma4", R"({"per_layer_config": null, "global_head_dim": 1024})", "from 2 to 512"},
      {"gemma4", R"({"rope_parameters": null})", "must be proportional"},
      {"gemma4", R"({"rope_parameters": {"full_attention": {"partial_rotary_factor": 2}}})",
       "1 at most"},
      {"gemma4-moe", R"({"top_k_experts": 5})", "top_k_experts may be 4 at most"},
      {"gemma4-unified", R"({"num_key_value_heads": 3})", "must divide"}};
  for (const auto& [oracle, patch, message] : cases) {
    EXPECT_THAT(early_verdict(oracle, patch), testing::HasSubstr(message)) << patch;
  }
}

TEST(Gemma4, RefusesAGgufWhoseKeysDisagree) {
  const TempFolder folder;
  const std::vector<std::tuple<std::string, MetadataValue, std::string>> cases{
      {"attention.causal", false, "marks an embedding model"},
      {"attention.head_count_kv", std::vector{1, 2}, "a positive count for each layer"},
      {"attention.head_count_kv", std::vector{1, 2, 1}, "the same heads"},
      {"feed_forward_length", std::vector{256, 0, 256}, "a positive count for each layer"},
      {"attention.sliding_window_pattern", 9U, "both with a window and without one"},
      {"rope.dimension_count_swa", 32U, "only part of each head"}};
  const TensorFile sound = random_model("gemma4");
  for (const auto& [key, value, message] : cases) {
    TensorFile file = sound;
    file.metadata.set("gemma4." + key, value);
    const Checkpoint checkpoint(file.write(folder.path() / "model.gguf"));
    EXPECT_THAT(error_of([&] { describe(checkpoint); }), testing::HasSubstr(message)) << key;
  }
}

TEST(Gemma4, LooksBothWaysInImagesWhereItsConfigOrItsSizeSaysSo) {
  for (const auto& [model, sees] : {std::pair{"gemma4", false},
                                    {"gemma4/model.gguf", false},
                                    {"gemma4-moe", false},
                                    {"gemma4-unified", true},
                                    {"gemma4-unified/model.gguf", true}}) {
    const Checkpoint checkpoint(data_path("oracles") / model);
    EXPECT_EQ(describe(checkpoint)->dimensions().sees_whole_images, sees) << model;
  }
}

// Of layers 2 to 6 of the oracle, the first two store, and the rest only read.
TEST(Gemma4, LayersThatOnlyReadACacheSkipRowsThatWantNoLogits) {
  const Checkpoint checkpoint(data_path("oracles/gemma4"));
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  EXPECT_EQ(architecture->dimensions().last_cut, 2);
  const auto work_until = [&](size_t end) {
    OnCpu cpu(kernels::select(""), 1);
    Decoder decoder(*architecture, *cpu.device, {{0, end}, {}, {}, 1, {1, 1}});
    cpu.open_cache(decoder.layout(), 40);
    Profile profile(cpu.compute.pool, /*by_operation=*/false);
    cpu.compute.profile = &profile;
    decoder.run(cpu.pass, {}, [] {});
    double multiply_adds = 0;
    for (const Operation& operation : profile.finish())
      multiply_adds += operation.work.multiply_adds();
    return multiply_adds;
  };
  EXPECT_GT(work_until(4), work_until(3));
  EXPECT_EQ(work_until(7), work_until(4));
}

TEST(MuseGlimmer, RefusesVariantsBeforeItsWeightsAreThere) {
  const std::vector<std::array<std::string, 2>> cases{
      {R"({"layer_rope_theta": [100, 100, 100, 100, 0]})", "and 0 for the others"},
      {R"({"layer_rope_theta": [0, 100, 50, 100, 0]})", "must be rope_theta"},
      {R"({"hidden_activation": "gelu"})", "runs with silu"},
      {R"({"output_multiplier": -1})", "must be a positive number"}};
  for (const auto& [patch, message] : cases) {
    EXPECT_THAT(early_verdict("muse-glimmer", patch), testing::HasSubstr(message)) << patch;
  }
}

}  // namespace
}  // namespace lathe::test
