#include "convert/mix.h"

#include "support/support.h"

namespace lathe::convert {
namespace {

using enum BlockType;

BlockType type_of(std::string_view mix, std::string_view name, const MixContext& model,
                  size_t columns = 512) {
  return choose_type(mix_named(mix), model, name, std::vector<size_t>{64, columns}).type;
}

// The bits of each layer's tensor, a digit a layer.
std::string bits_by_layer(std::string_view mix, std::string_view role, const MixContext& model) {
  std::string digits;
  for (size_t layer = 0; layer < model.layers; ++layer) {
    digits += block_info(type_of(mix, fmt::format("blk.{}.{}.weight", layer, role), model)).name[1];
  }
  return digits;
}

TEST(Mix, RaisesTheLayersThatLlamaCppRaises) {
  const MixContext model{.layers = 16};
  EXPECT_EQ(bits_by_layer("q4_k_m", "attn_v", model), "6644644644644666");
  EXPECT_EQ(bits_by_layer("q4_k_m", "ffn_down", model), "6644644644644666");
  EXPECT_EQ(bits_by_layer("q4_k_m", "ffn_up", model), "4444444444444444");
  EXPECT_EQ(bits_by_layer("q5_k_m", "ffn_down", model), "6655655655655666");
  EXPECT_EQ(bits_by_layer("q4_k_s", "attn_v", model), "5555444444444444");
  EXPECT_EQ(bits_by_layer("q4_k_s", "ffn_down", model), "5544444444444444");
  EXPECT_EQ(bits_by_layer("q3_k_m", "attn_v", model), "5544444444444444");
  EXPECT_EQ(bits_by_layer("q3_k_m", "ffn_down", model), "5444444444444444");
  EXPECT_EQ(bits_by_layer("q3_k_m", "attn_output", model), "4444444444444444");
  EXPECT_EQ(bits_by_layer("q3_k_m", "attn_q", model), "3333333333333333");
  EXPECT_EQ(type_of("q4_k_m", "blk.10.attn_v.weight", {.layers = 80, .is_70b = true}), Q5_K);
  EXPECT_EQ(type_of("q4_0", "blk.1.ffn_down.weight", model), Q4_0);
  EXPECT_EQ(type_of("q4_0", "blk.1.ffn_down.weight", {.layers = 16, .calibrated = true}), Q4_1);
}

TEST(Mix, GivesTheHeadSixBitsWhicheverTensorItIs) {
  EXPECT_EQ(type_of("q4_0", "output.weight", {}), Q6_K);
  EXPECT_EQ(type_of("q4_0", "token_embd.weight", {}), Q4_0);
  EXPECT_EQ(type_of("q4_0", "token_embd.weight", {.ties_embedding = true}), Q6_K);
  EXPECT_EQ(type_of("q8_0", "output.weight", {}), Q8_0);
  EXPECT_EQ(type_of("bf16", "output.weight", {}), BF16);
}

TEST(Mix, FallsBackWhereRowsAreNotWholeBlocks) {
  for (const auto& [mix, type] : {std::pair{"q3_k_m", Q4_0},
                                  {"q4_k_m", Q5_0},
                                  {"q5_k_m", Q5_1},
                                  {"q6_k", Q8_0},
                                  {"q4_0", Q4_0}}) {
    EXPECT_EQ(type_of(mix, "blk.0.attn_q.weight", {.layers = 1}, 576), type);
    EXPECT_EQ(type_of(mix, "blk.0.attn_q.weight", {.layers = 1}, 48), F16);
  }
}

TEST(Mix, KeepsVectorsAsFloats) {
  for (const Mix& mix : kMixes) {
    EXPECT_EQ(choose_type(mix, {}, "output_norm.weight", std::vector<size_t>{512}).type, F32);
  }
}

}  // namespace
}  // namespace lathe::convert
