#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/files.h"
#include "models/registry.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The error for an oracle folder whose config.json has been patched.
std::string config_error(const std::string& oracle, std::string_view patch) {
  const TempFolder folder;
  const std::filesystem::path source = data_path("oracles/" + oracle);
  std::filesystem::create_symlink(source / "model.safetensors",
                                  folder.path() / "model.safetensors");
  Json config = read_json_file(source / "config.json");
  config.merge_patch(parse_json(patch, "the patch"));
  folder.write("config.json", dump_json(config));
  std::string message = error_of([&] { describe(Checkpoint(folder.path())); });
  EXPECT_THAT(message, HasSubstr(folder.path().string()));
  return message;
}

TEST(Describe, NamesTheFileAndTheCause) {
  const std::vector<std::array<std::string, 3>> cases{
      {"llama", R"({"model_type": "mamba"})", "unknown architecture \"mamba\"; lathe runs llama"},
      {"llama", R"({"model_type": "qwen2"})", "q_proj.bias is missing"},
      {"qwen3", R"({"model_type": "llama"})", "_norm.weight has no place"},
      {"llama", R"({"num_hidden_layers": 1})", "has no place"},
      {"llama", R"({"num_hidden_layers": 4096})", "model.layers.2.input_layernorm"},
      {"llama", R"({"num_hidden_layers": 1000000000})", "may be 4096 at most"},
      {"llama", R"({"intermediate_size": 96})", "[128, 64], but the model's settings call for [96"},
      {"llama", R"({"vocab_size": 321})", "embed_tokens"},
      {"qwen2", R"({"hidden_size": null})", "hidden_size is missing"},
      {"llama", R"({"num_attention_heads": null, "head_dim": 16})", "call for [512, 64]"},
      {"llama", R"({"hidden_size": "64"})", "hidden_size must be a whole number"},
      {"llama", R"({"num_attention_heads": 0})", "num_attention_heads must be a whole number"},
      {"llama", R"({"num_key_value_heads": 3})", "must divide"},
      {"llama", R"({"head_dim": 514})", "from 2 to 512"},
      {"llama", R"({"rms_norm_eps": -1})", "rms_norm_eps must be a positive number"},
      {"llama", R"({"hidden_act": "gelu"})", "gelu"},
      {"llama", R"({"rope_scaling": {"rope_type": "longrope"}})", "longrope"},
      {"llama", R"({"rope_scaling": {"factor": null}})", "rope_scaling.factor is missing"},
      {"llama", R"({"partial_rotary_factor": 0.5})", "only part of each head"},
      {"llama", R"({"num_local_experts": 8})", "Mixtral"},
      {"qwen3", R"({"head_dim": null})", "call for [512, 64]"},
      {"gemma3", R"({"num_attention_heads": null, "head_dim": null})", "call for [2048, 32]"},
      {"gemma3", R"({"hidden_activation": "gelu"})", "runs with gelu_pytorch_tanh"},
      {"gemma3", R"({"layer_types": ["full_attention"]})", "for each layer"},
      {"gemma3", R"({"attn_logit_softcapping": 50})", "does not cap its scores"},
      {"gemma3", R"({"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}})",
       "must be default"},
      {"qwen2", R"({"use_sliding_window": 1})", "use_sliding_window must be"},
      {"qwen3", R"({"max_window_layers": -1})", "max_window_layers must be"},
      {"qwen2", R"({"tie_word_embeddings": false})", "lm_head.weight is missing"},
  };
  for (const auto& [oracle, patch, cause] : cases) {
    EXPECT_THAT(config_error(oracle, patch), HasSubstr(cause)) << patch;
  }
}

TEST(Describe, NamesAGgufsKeys) {
  const TempFolder folder;
  TensorFile file = random_model("qwen3");
  file.metadata.set("qwen3.attention.head_count", std::vector<int32_t>{8, 8});
  const Checkpoint checkpoint(file.write(folder.path() / "odd.gguf"));
  EXPECT_THAT(error_of([&] { describe(checkpoint); }),
              AllOf(HasSubstr("odd.gguf"), HasSubstr("qwen3.attention.head_count must be")));
}

// The score scale of a Gemma GGUF of one layer that does not state it. Its weights are a hole.
double implied_gemma_scale(uint32_t width, uint32_t heads, uint32_t head_size) {
  Metadata keys;
  keys.set("general.architecture", std::string("gemma3"));
  keys.set("gemma3.attention.layer_norm_rms_epsilon", 1e-6F);
  for (const auto& [key, value] : {std::pair{"block_count", 1U},
                                   {"embedding_length", width},
                                   {"feed_forward_length", 1U},
                                   {"attention.head_count", heads},
                                   {"attention.key_length", head_size}}) {
    keys.set(fmt::format("gemma3.{}", key), value);
  }
  std::vector<TensorDescription> tensors{{"token_embd.weight", BlockType::F32, {1, width}},
                                         {"output_norm.weight", BlockType::F32, {width}}};
  const auto add = [&](std::initializer_list<const char*> names, const std::vector<size_t>& shape) {
    for (const char* name : names) {
      tensors.push_back({fmt::format("blk.0.{}.weight", name), BlockType::F32, shape});
    }
  };
  add({"attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm"}, {width});
  add({"attn_q_norm", "attn_k_norm"}, {head_size});
  add({"attn_q", "attn_k", "attn_v"}, {heads * head_size, width});
  add({"attn_output"}, {width, heads * head_size});
  add({"ffn_gate", "ffn_up"}, {1, width});
  add({"ffn_down"}, {width, 1});
  std::string header;
  const size_t bytes = GgufWriter(keys, tensors, append_to(header)).file_bytes();
  const TempFolder folder;
  const std::filesystem::path path = folder.write("model.gguf", header);
  std::filesystem::resize_file(path, bytes);
  const Checkpoint checkpoint(path);
  const GgufSettings settings = describe(checkpoint)->gguf_settings();
  EXPECT_EQ(settings.keys.number("rope.freq_base"), 1e6);
  return settings.keys.number("attention.scale").value_or(0);
}

TEST(Describe, KnowsAPrunedGemmaByItsAttention) {
  EXPECT_FLOAT_EQ(implied_gemma_scale(5376, 32, 128), 1 / std::sqrt(168.0));
  EXPECT_FLOAT_EQ(implied_gemma_scale(3840, 16, 256), 1.0 / 16);
}

TEST(Describe, AgreesBetweenContainers) {
  for (const std::string family : {"llama", "qwen2", "qwen3"}) {
    for (const std::string file : {"", "model.gguf"}) {
      const Checkpoint checkpoint(data_path("oracles/" + family) / file);
      const Dimensions dimensions = describe(checkpoint)->dimensions();
      EXPECT_EQ(dimensions.vocabulary, 320);
      EXPECT_EQ(dimensions.width, 64);
      EXPECT_EQ(dimensions.layers, 2);
      EXPECT_EQ(dimensions.trained_context, 2048);
    }
  }
}

}  // namespace
}  // namespace lathe::test
