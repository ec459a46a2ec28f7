#include <fmt/format.h>
#include <gmock/gmock.h>

#include "formats/files.h"
#include "formats/stored_pooling.h"
#include "formats/stored_sampling.h"

namespace lathe::test {
namespace {

class StoredDefaults : public testing::Test {
 protected:
  StoredDefaults() {
    folder.write("config.json", R"({"model_type": "llama"})");
    folder.write("model.safetensors", safetensors_bytes("{}", ""));
  }

  Checkpoint with_pooling(std::string_view config, std::string_view further_module = "") const {
    folder.write("modules.json",
                 fmt::format(R"([{{"path": "", "type": "sentence_transformers.models.Transformer"}},
                     {{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}}{}])",
                             further_module));
    folder.write("1_Pooling/config.json", config);
    return Checkpoint(folder.path());
  }

  TempFolder folder;
};

TEST_F(StoredDefaults, AreAbsentUnlessStated) {
  for (const Checkpoint& model :
       {Checkpoint(folder.path()), Checkpoint::of_keys(model_metadata(), {})}) {
    EXPECT_EQ(read_stored_pooling(model), std::nullopt);
    EXPECT_EQ(read_stored_sampling(model).temperature, std::nullopt);
  }
}

TEST_F(StoredDefaults, SamplingIsTheSameInBothContainers) {
  folder.write("generation_config.json", R"({"temperature": 0.6, "top_k": -1, "top_p": 7,
                                             "min_p": null, "repetition_penalty": 1.05})");
  const StoredSampling stated = read_stored_sampling(Checkpoint(folder.path()));
  Metadata keys = model_metadata();
  write_stored_sampling(stated, keys);
  for (const StoredSampling& read : {stated, read_stored_sampling(Checkpoint::of_keys(keys, {}))}) {
    EXPECT_EQ(read.temperature, 0.6F);
    EXPECT_EQ(read.top_k, 0U);
    EXPECT_EQ(read.top_p, std::nullopt);
    EXPECT_EQ(read.min_p, std::nullopt);
    EXPECT_EQ(read.repeat_penalty, 1.05F);
  }
}

TEST_F(StoredDefaults, SuppressedTokensAreAllIdsOrLeftOut) {
  const auto read = [&](std::string_view list) {
    folder.write("generation_config.json", fmt::format(R"({{"suppress_tokens": {}}})", list));
    return read_stored_sampling(Checkpoint(folder.path())).suppressed_tokens;
  };
  EXPECT_EQ(read("[7, 0]"), (std::vector<int32_t>{7, 0}));
  for (const char* list : {"null", "7", "[7, -1]", "[7, 1.5]", R"(["7"])", "[4294967296]"}) {
    EXPECT_TRUE(read(list).empty()) << list;
  }
}

TEST_F(StoredDefaults, PoolingIsReadInEachSpelling) {
  for (const auto& [config, expected] :
       {std::pair{R"({"pooling_mode_mean_tokens": false, "pooling_mode_lasttoken": true})",
                  StoredPooling::kLast},
        {R"({"pooling_mode": "mean"})", StoredPooling::kMean},
        {R"({"pooling_mode": ["cls"]})", StoredPooling::kFirst}}) {
    EXPECT_EQ(read_stored_pooling(with_pooling(config)), expected);
    Metadata keys = model_metadata();
    write_stored_pooling(expected, keys);
    EXPECT_EQ(read_stored_pooling(Checkpoint::of_keys(keys, {})), expected);
  }
}

TEST_F(StoredDefaults, VectorsThatAreMadeOtherwiseAreRefused) {
  for (const char* config : {R"({"pooling_mode": "max"})", R"({"pooling_mode": ["cls", "mean"]})",
                             R"({"pooling_mode_weightedmean_tokens": true})", "[]"}) {
    EXPECT_THROW(read_stored_pooling(with_pooling(config)), Error) << config;
  }
  EXPECT_THAT(
      error_of([&] { with_pooling(R"({"pooling_mode": "mean"})", R"(, {"type": "x.CNN"})"); }),
      testing::HasSubstr("x.CNN"));
}

}  // namespace
}  // namespace lathe::test
