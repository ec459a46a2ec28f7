#include "hub/selection.h"

#include <nlohmann/json.hpp>

#include "support/support.h"

namespace lathe::hub {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> chosen(const FileNames& files, const std::string& quant) {
  return choose_gguf(gguf_models(files), {"org/repo", quant}).parts;
}

TEST(Selection, ReadsTheQuantFromThePublishersSpellings) {
  for (const auto& [file, quant] : std::vector<std::pair<std::string, std::string>>{
           {"Llama-3.2-1B-Instruct-Q4_K_M.gguf", "Q4_K_M"},
           {"llama-2-7b.Q5_0.gguf", "Q5_0"},
           {"qwen2.5-0.5b-instruct-fp16.GGUF", "FP16"},
           {"Qwen3-8B-UD-Q4_K_XL.gguf", "UD-Q4_K_XL"},
           {"cloud-Q4_K_XL.gguf", "Q4_K_XL"},
           {"model.i1-IQ2_XXS.gguf", "IQ2_XXS"},
           {"model-Q4_0_4_4.gguf", "Q4_0_4_4"},
           {"model_q8_0_imatrix.gguf", "Q8_0"},
           {"model-BF16-Q6_K.gguf", "Q6_K"},
           {"Q8_0/model-00001-of-00001.gguf", "Q8_0"},
           {"gpt-oss-20b-mxfp4.gguf", "MXFP4"},
           {"Qwen3-8B-NVFP4.gguf", "NVFP4"},
           {"Ternary-Bonsai-2-27B-PTQ1_0.gguf", "PTQ1_0"},
           {"Ternary-Bonsai-2-27B-PQ2_0.gguf", "PQ2_0"},
           {"ggml-model-i2_s.gguf", "I2_S"},
           {"ggml-model-tl2.gguf", "TL2"},
           {"QwQ-32B.gguf", ""}}) {
    EXPECT_EQ(gguf_models({file}).at(0).quant, quant) << file;
  }
}

TEST(Selection, PrefersTheTernaryFile) {
  EXPECT_THAT(chosen({"ggml-model-f32.gguf", "ggml-model-i2_s.gguf", "ggml-model-tl1.gguf"}, ""),
              ElementsAre("ggml-model-i2_s.gguf"));
}

TEST(Selection, TakesADraftFileOnlyByItsName) {
  const FileNames files{"M-Q8_0.gguf", "mtp-M-Q8_0.gguf", "mtp-M-Q4_0.gguf",
                        "a/eagle3-M-Q4_0.gguf"};
  EXPECT_THAT(chosen(files, ""), ElementsAre("M-Q8_0.gguf"));
  EXPECT_THAT(chosen(files, "Q8_0"), ElementsAre("M-Q8_0.gguf"));
  EXPECT_THAT(chosen(files, "mtp-M-Q4_0"), ElementsAre("mtp-M-Q4_0.gguf"));
  EXPECT_THAT(chosen({"M.gguf", "dflash-M.gguf"}, ""), ElementsAre("M.gguf"));
  EXPECT_THAT(chosen({"M-MTP-Q4_0.gguf"}, "Q4_0"), ElementsAre("M-MTP-Q4_0.gguf"));
  EXPECT_THAT(error_of([] { chosen({"dspark-M-Q4_0.gguf"}, ""); }), HasSubstr("no whole model"));
}

TEST(Selection, TellsSimilarQuantsApart) {
  const FileNames files{"m-Q4_K.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf", "m-IQ4_K.gguf",
                        "m-BF16.gguf", "m-F16.gguf",    "mmproj-F16.gguf"};
  EXPECT_THAT(chosen(files, "q4_k"), ElementsAre("m-Q4_K.gguf"));
  EXPECT_THAT(chosen(files, "Q4_k_M"), ElementsAre("m-Q4_K_M.gguf"));
  EXPECT_THAT(chosen(files, "ud-q4_k_xl"), ElementsAre("m-UD-Q4_K_XL.gguf"));
  EXPECT_THAT(chosen(files, "f16"), ElementsAre("m-F16.gguf"));
  EXPECT_EQ(error_of([&] { chosen(files, "Q4"); }),
            "org/repo has no Q4; it has BF16, F16, IQ4_K, Q4_K, Q4_K_M, UD-Q4_K_XL");
}

TEST(Selection, FollowsTheOrderOfPreference) {
  EXPECT_THAT(chosen({"Q8_0.gguf", "Q4_0.gguf", "Q4_K_M.gguf"}, ""), ElementsAre("Q4_K_M.gguf"));
  EXPECT_THAT(chosen({"F16.gguf", "Q8_0.gguf", "Q2_K.gguf"}, ""), ElementsAre("Q8_0.gguf"));
  EXPECT_THAT(chosen({"m.gguf", "mmproj-Q8_0.gguf", "imatrix.gguf"}, ""), ElementsAre("m.gguf"));
  EXPECT_THAT(error_of([] { chosen({"Q2_K.gguf", "Q3_K.gguf"}, ""); }), HasSubstr("Q2_K, Q3_K"));
}

TEST(Selection, GathersPartsAndPrefersOneFile) {
  FileNames files{"m-Q8_0-00002-of-00002.gguf"};
  EXPECT_FALSE(gguf_models(files).at(0).is_whole());
  files.insert("m-Q8_0-00001-of-00002.gguf");
  EXPECT_THAT(chosen(files, "q8_0"), testing::ElementsAreArray(files));
  files.insert("m-Q8_0.gguf");
  EXPECT_THAT(chosen(files, "q8_0"), ElementsAre("m-Q8_0.gguf"));
}

TEST(Selection, AsksWhenTwoModelsShareAQuant) {
  const FileNames files{"a-Q8_0.gguf", "sub/a-Q8_0.gguf", "sub/b-Q8_0.gguf"};
  EXPECT_THAT(error_of([&] { chosen(files, "Q8_0"); }),
              HasSubstr("a-Q8_0, sub/a-Q8_0, sub/b-Q8_0"));
  EXPECT_THAT(chosen(files, "B-q8_0.gguf"), ElementsAre("sub/b-Q8_0.gguf"));
  for (const GgufModel& model : gguf_models(files))
    EXPECT_EQ(chosen(files, model.tag), model.parts);
}

TEST(Selection, ShardsAreSafetensorsFilesInsideTheFolder) {
  const auto shards = [](const std::string& map) {
    return shards_of(parse_json(R"({"weight_map": )" + map + "}", "index"), "index");
  };
  EXPECT_THAT(shards(R"({"x": "b.safetensors", "y": "a.safetensors", "z": "b.safetensors"})"),
              ElementsAre("a.safetensors", "b.safetensors"));
  for (const char* map : {"{}", "[]", R"({"x": 1})", R"({"x": "../a.safetensors"})",
                          R"({"x": "/a.safetensors"})", R"({"x": "a.bin"})"}) {
    EXPECT_THROW(shards(map), Error) << map;
  }
}

TEST(UsualProjector, IsTheOnlyOneOfTheMostPreferredType) {
  const auto usual = [](const FileNames& files) {
    const std::optional<GgufModel> projector = usual_projector(files);
    return projector ? projector->parts.front() : "none";
  };
  EXPECT_EQ(usual({"m-F16.gguf", "mmproj-BF16.gguf", "mmproj-m-f16.gguf", "mmproj-Q8_0.gguf"}),
            "mmproj-m-f16.gguf");
  EXPECT_EQ(usual({"m-F16.gguf", "m.mmproj.gguf"}), "m.mmproj.gguf");
  EXPECT_EQ(usual({"mmproj-a-F16.gguf", "mmproj-b-F16.gguf", "mmproj-a-Q8_0.gguf"}), "none");
  EXPECT_EQ(usual({"m-F16.gguf"}), "none");
}

TEST(Selection, AModelsHeadIsTheSmallOneThatIsNamedForIt) {
  const auto head = [](const FileNames& files, const std::string& model) {
    const std::optional<GgufModel> found = usual_head(files, gguf_models({model}).at(0));
    return found ? found->parts.at(0) : "";
  };
  const FileNames files{"mtp-A-BF16.gguf", "MTP/mtp-A-Q4_0.gguf", "mtp-B-Q8_0.gguf",
                        "dflash-A-Q4_K_M.gguf", "A-MTP-Q4_K_M.gguf"};
  EXPECT_EQ(head(files, "A-UD-Q4_K_XL.gguf"), "MTP/mtp-A-Q4_0.gguf");
  EXPECT_EQ(head(files, "Q4_0/B.Q4_0-00001-of-00002.gguf"), "mtp-B-Q8_0.gguf");
  EXPECT_EQ(head(files, "mtp-A-BF16.gguf"), "");
  EXPECT_EQ(head({"mtp-other.gguf"}, "A-Q8_0.gguf"), "mtp-other.gguf");
  EXPECT_EQ(head({"mtp-B-Q8_0.gguf", "mtp-C-Q8_0.gguf"}, "A-Q8_0.gguf"), "");
}

}  // namespace
}  // namespace lathe::hub
