#include <nlohmann/json.hpp>

#include "models/early_verdict.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

TEST(Qwen4, RefusesVariantsBeforeItsWeightsAreThere) {
  const std::vector<std::array<std::string, 2>> cases{
      {R"({"hc_count": 1})", "hc_count must be from 2 to 16"},
      {R"({"hc_lowrank": 0})", "hc_lowrank must be"},
      {R"({"output_gate_type": "tanh"})", "must be sigmoid or silu"},
      {R"({"hidden_act": "gelu"})", "gelu"},
      {R"({"indexer_n_heads": null})", "indexer_n_heads is missing"},
      {R"({"indexer_kv_heads": 2})", "indexer_kv_heads must be 1"},
      {R"({"indexer_compress_ratio": 3})", "indexer_compress_ratio is 3"},
      {R"({"ple_layer_ids": [1, 2]})", "runs one n-gram table"},
      {R"({"ple_layer_ids": [0]})", "in a layer from 1 to 4"},
      {R"({"ple_layer_ids": [5]})", "in a layer from 1 to 4"},
      {R"({"ple_layer_ids": "2"})", "ple_layer_ids is \"2\""},
      {R"({"ngram_size": 1})", "ngram_size must be from 2 to 8"},
      {R"({"heads_per_ngram": 1000000})", "heads_per_ngram must be from 1 to 64"},
      {R"({"ple_conv_kernel_size": 1000000})", "ple_conv_kernel_size must be from 1 to 16"},
      {R"({"ple_embed_dim": 30})", "multiple of the 4 n-gram heads"},
      {R"({"eos_token_id": []})", "eos_token_id must be the token"}};
  for (const auto& [patch, message] : cases) {
    EXPECT_THAT(early_verdict("qwen4-moe", patch), testing::HasSubstr(message)) << patch;
  }
}

TEST(Qwen4, RefusesAGgufWhoseKeysDisagree) {
  using Numbers = std::vector<uint64_t>;
  const TempFolder folder;
  const std::vector<std::tuple<std::string, MetadataValue, std::string>> cases{
      {"hyper_connection.count", 3U, "call for [1536]"},
      {"hyper_connection.low_rank", 1U << 30, "call for [1073741824, 1024]"},
      {"ple.eos_token_id", kRandomVocabulary, "outside the vocabulary"},
      {"ple.layer_multipliers", Numbers{1, 2}, "must hold 3 whole numbers"},
      {"ple.layer_multipliers", std::vector{1.0F, 2.0F, 3.0F}, "must hold 3 whole numbers"},
      {"ple.head_offsets", Numbers{0, 0, 0, UINT64_MAX}, "must hold 4 whole numbers"},
      {"ple.head_vocab_sizes", Numbers{83, 89, 97, 132}, "call for [401, 64]"}};
  const TensorFile sound = random_model("qwen4exp");
  for (const auto& [key, value, message] : cases) {
    TensorFile file = sound;
    file.metadata.set("qwen4exp." + key, value);
    const Checkpoint checkpoint(file.write(folder.path() / "model.gguf"));
    EXPECT_THAT(error_of([&] { describe(checkpoint); }), testing::HasSubstr(message)) << key;
  }
}

TEST(Qwen4, OnlyLooksItsTableUp) {
  for (const char* model : {"oracles/qwen4-moe", "oracles/qwen4-moe/model.gguf"}) {
    const Checkpoint checkpoint(data_path(model));
    const std::unique_ptr<Architecture> architecture = describe(checkpoint);
    size_t rows = 0;
    for (const Manifest::Entry& entry : architecture->manifest().entries()) {
      if (entry.name.gguf == "per_layer_token_embd.weight" && entry.share == 0)
        rows += entry.weight.outputs();
    }
    EXPECT_EQ(rows, 896) << model;
  }
}

}  // namespace
}  // namespace lathe::test
