#include "formats/model_folder.h"

#include <nlohmann/json.hpp>

#include "formats/files.h"

namespace lathe::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class ModelFolder : public testing::Test {
 protected:
  ModelFolder() { folder.write("config.json", "\xEF\xBB\xBF{\"model_type\": \"llama\"}\r\n"); }

  // Each tensor holds 1 and -2.
  static std::string sample() {
    return safetensors_bytes(R"({"__metadata__":{"format":"pt"},)"
                             R"("half":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                             R"("mask":{"dtype":"BOOL","shape":[1],"data_offsets":[4,5]},)"
                             R"("brain":{"dtype":"BF16","shape":[2,1],"data_offsets":[5,9]},)"
                             R"("single":{"dtype":"F32","shape":[1,2],"data_offsets":[9,17]}} )",
                             std::string("\0\x3C\0\xC0\1\x80\x3F\0\xC0\0\0\x80\x3F\0\0\0\xC0", 17));
  }
  static std::string one_tensor(std::string_view dtype, std::string_view shape,
                                std::string_view offsets) {
    return safetensors_bytes(fmt::format(R"({{"w":{{"dtype":{},"shape":{},"data_offsets":{}}}}})",
                                         dtype, shape, offsets),
                             "12345678");
  }

  void write_index(std::string_view map) const {
    folder.write("model.safetensors.index.json", fmt::format(R"({{"weight_map":{}}})", map));
  }
  std::string error() const { return error_opening(folder.path()); }
  void expect_refused(const std::string& bytes, const std::string& cause) const {
    const std::filesystem::path path = folder.write("model.safetensors", bytes);
    EXPECT_THAT(error(), AllOf(HasSubstr(path.string()), HasSubstr(cause)));
    std::filesystem::remove(path);
  }

  TempFolder folder;
};

TEST_F(ModelFolder, ReadsThreeFloatTypesAtAnyOffset) {
  folder.write("model.safetensors", sample());
  folder.write("generation_config.json", "[7]");
  for (const char* name : {"", "config.json", "model.safetensors"}) {
    const Checkpoint checkpoint(folder.path() / name);
    EXPECT_EQ(checkpoint.container(), Container::kFolder);
    EXPECT_EQ(checkpoint.architecture(), "llama");
    ASSERT_EQ(checkpoint.tensors().size(), 3);
    for (const Tensor& tensor : checkpoint.tensors())
      EXPECT_THAT(decoded(tensor), ElementsAre(1, -2));
    EXPECT_THAT(checkpoint.tensors()[1].shape, ElementsAre(2, 1));
    EXPECT_EQ(dump_json(checkpoint.side_file("generation_config.json")), "[7]");
    EXPECT_TRUE(checkpoint.side_file("absent.json").is_null());
  }
}

TEST_F(ModelFolder, AgreesWithTheGgufOfTheSameModel) {
  const Checkpoint from_folder(data_path("oracles/qwen2"));
  const Checkpoint from_gguf(data_path("oracles/qwen2/model.gguf"));
  const Tensor* first = from_folder.find("model.layers.0.mlp.up_proj.weight");
  const Tensor* second = from_gguf.find("blk.0.ffn_up.weight");
  ASSERT_TRUE(first != nullptr && second != nullptr);
  EXPECT_EQ(first->shape, second->shape);
  EXPECT_EQ(decoded(*first), decoded(*second));
  EXPECT_TRUE(from_gguf.side_file("config.json").is_null());
}

TEST_F(ModelFolder, FollowsLinksWithoutResolvingThem) {
  const TempFolder blobs;
  const std::filesystem::path link = folder.path() / "model.safetensors";
  std::filesystem::create_symlink(blobs.write("0123", sample()), link);
  EXPECT_EQ(Checkpoint(link).path(), folder.path());

  std::filesystem::create_symlink(blobs.path() / "gone", folder.path() / "tokenizer.json");
  EXPECT_THROW(Checkpoint(link).side_file("tokenizer.json"), Error);
}

TEST_F(ModelFolder, ReadsAndChecksShards) {
  const std::string second = one_tensor("\"F32\"", "[2]", "[0,8]");
  folder.write("a-of-02.safetensors", sample());
  EXPECT_THAT(error(), HasSubstr("model.safetensors.index.json is missing"));
  write_index(R"({"w":"b.safetensors","mask":"a-of-02.safetensors"})");
  EXPECT_THAT(error(), HasSubstr("b.safetensors is missing"));
  folder.write("b.safetensors", second.substr(0, second.size() - 3));
  EXPECT_THAT(error(), AllOf(HasSubstr("b.safetensors is truncated"), HasSubstr("3 more")));
  folder.write("b.safetensors", sample());
  EXPECT_THAT(error(), HasSubstr("b.safetensors lacks tensor 'w'"));
  folder.write("b.safetensors", second);
  const Checkpoint checkpoint(folder.path());
  EXPECT_EQ(checkpoint.files().size(), 2);
  EXPECT_EQ(stored_bytes(checkpoint.tensors().at(3)), "12345678");
}

TEST_F(ModelFolder, KeepsAnIndexInsideTheFolder) {
  for (const char* map : {R"({"w":"../x"})", R"({"w":"/x"})", R"({"w":"a\u0000"})", R"({"w":1})"}) {
    write_index(map);
    EXPECT_THAT(error(), HasSubstr("not the name of a file in the same folder"));
  }
  write_index("[]");
  EXPECT_THAT(error(), HasSubstr("no 'weight_map'"));
}

TEST_F(ModelFolder, ExplainsAFolderWithoutSafetensors) {
  EXPECT_THAT(error(), HasSubstr("model.safetensors is missing"));
  folder.write("pytorch_model.bin", "PK");
  EXPECT_THAT(error(), AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("save_pretrained")));
  const std::string gguf = folder.write("Model.GGUF", "GGUF");
  EXPECT_THAT(error(), HasSubstr("give the file itself, such as " + gguf));
  std::filesystem::remove(folder.path() / "config.json");
  EXPECT_THAT(error(), HasSubstr("give the file itself, such as " + gguf));
}

TEST_F(ModelFolder, ExplainsABadConfig) {
  folder.write("model.safetensors", sample());
  folder.write("config.json", "[]");
  EXPECT_THAT(error(), HasSubstr("config.json is not a JSON object"));
  folder.write("config.json", R"({"model_type": 1})");
  EXPECT_THAT(error(), HasSubstr("config.json has no 'model_type'"));
  std::filesystem::remove(folder.path() / "config.json");
  EXPECT_THAT(error(), HasSubstr("config.json is missing"));
  folder.write("adapter_config.json", "{}");
  EXPECT_THAT(error(), HasSubstr("LoRA adapter"));
}

TEST_F(ModelFolder, RefusesBadSafetensors) {
  expect_refused("", "is empty");
  expect_refused("<html><body>", "is an HTML page");
  expect_refused("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer");
  expect_refused(std::string(20, '\xFF'), "is not a safetensors file");
  expect_refused(safetensors_bytes("[]", ""), "not a JSON object");
  expect_refused(safetensors_bytes(R"({"w":1})", ""), "no 'dtype'");
  expect_refused(one_tensor("\"F8_E4M3\"", "[8]", "[0,8]"), "type F8_E4M3");
  expect_refused(one_tensor("\"F32\"", "[-2]", "[0,8]"), "whole numbers");
  expect_refused(one_tensor("\"F32\"", "[3]", "[0,8]"), "need 12");
  expect_refused(one_tensor("\"F32\"", "[4294967296,4294967296,0]", "[0,0]"), "impossibly large");
  expect_refused(one_tensor("\"F32\"", "[2]", "[8,0]"), "impossible 'data_offsets'");
  expect_refused(one_tensor("\"F32\"", "[2]", "[0,18446744073709551615]"), "impossible");
  std::string bytes = sample();
  expect_refused(bytes.replace(bytes.find("[5,9]"), 5, "[3,7]"), "overlap");
}

TEST_F(ModelFolder, RefusesTruncationAtEveryLength) {
  const std::string bytes = sample();
  for (size_t length = 0; length < bytes.size(); ++length) {
    expect_refused(bytes.substr(0, length), length > 8 ? "is truncated" : "download it again");
  }
}

TEST_F(ModelFolder, SurvivesDamage) {
  expect_safe_when_damaged(folder, "model.safetensors", sample(), sample().size() - 17);
}

TEST_F(ModelFolder, RefusesForeignQuantizationByNameBeforeLookingForWeights) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"quant_method":"bitsandbytes"})", "bitsandbytes"},
      {R"({"load_in_8bit":true})", "bitsandbytes"},
      {R"({"quant_method":"GPTQ","bits":4,"group_size":128})", "GPTQ"},
      {R"({"quant_method":"awq"})", "AWQ"},
      {R"({"quant_method":"fp8"})", "FP8"},
      {R"({"quant_method":"modelopt","quant_algo":"NVFP4"})", "NVFP4 (modelopt)"},
      {R"({"quant_method":"compressed-tensors","format":"nvfp4-pack-quantized"})", "NVFP4"},
      {R"({"quant_method":"compressed-tensors","format":"float-quantized"})", "FP8"},
      {R"({"quant_method":"compressed-tensors","format":"int-quantized"})", "compressed-tensors"},
      {R"({"bits":4,"group_size":64})", "MLX"},
      {R"({"quant_method":"hqq"})", "hqq"},
      {R"({"quant_method":7})", "an unnamed method"}};
  for (const auto& [settings, name] : cases) {
    const std::string config = R"({"quantization_config":)" + settings + "}";
    for (const std::string& text : {config, R"({"text_config":)" + config + "}"}) {
      folder.write("config.json", text);
      EXPECT_THAT(error(), AllOf(HasSubstr("config.json: the weights are quantised with " + name),
                                 HasSubstr("use the float base")));
    }
  }
  folder.write("config.json", R"({"model_type":"llama","quantization_config":null})");
  EXPECT_THAT(error(), HasSubstr("model.safetensors is missing"));
  folder.write("hf_quant_config.json", R"({"quantization":{"quant_algo":"FP8"}})");
  EXPECT_THAT(error(), HasSubstr("hf_quant_config.json: the weights are quantised with FP8"));
}

}  // namespace
}  // namespace lathe::test
