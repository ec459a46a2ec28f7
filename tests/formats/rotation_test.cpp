#include "formats/rotation.h"

#include <bit>

#include "formats/files.h"
#include "support/random_weights.h"

namespace lathe::test {
namespace {

TEST(Rotation, IsSylvestersMatrixAfterTheOrderAndTheSigns) {
  std::mt19937 random(1);
  for (const size_t block : {4, 8, 1024}) {
    std::vector<float> signs(3 * block);
    for (float& sign : signs) sign = random() % 2 == 0 ? 1 : -1;
    const std::vector<size_t> order{2, 0, 3, 1};
    const size_t run = signs.size() / order.size();
    const Rotation rotation(block, signs, order);
    const std::vector<float> values = random_floats(signs.size(), random);
    std::vector<float> out(values.size());
    rotation.apply(values.data(), out.data());
    for (size_t i = 0; i < out.size(); i += 1 + block / 128) {
      double expected = 0;
      for (size_t j = i / block * block; j < (i / block + 1) * block; ++j) {
        const int entry = std::popcount(i & j & (block - 1)) % 2 == 0 ? 1 : -1;
        expected += entry * signs[j] * values[order[j / run] * run + j % run];
      }
      ASSERT_NEAR(out[i], expected / std::sqrt(block), 1e-5) << block << " at " << i;
    }
    rotation.undo(out);
    EXPECT_THAT(out, testing::Pointwise(testing::FloatNear(1e-5), values));
  }
}

TEST(Rotation, KeysThatAreUnknownOrDoNotFitAreRefusedByName) {
  using Numbers = std::vector<int32_t>;
  using Names = std::vector<std::string>;
  struct Case {
    std::string key;
    MetadataValue value;
    const char* message;
  };
  const std::vector<Metadata::Entry> good{
      {"version", 1U},
      {"block_size", 4U},
      {"transform", std::string("normalized-sylvester-walsh-hadamard")},
      {"axis", std::string("input-last-dimension")},
      {"sign_mode", std::string("explicit")},
      {"sign_widths", Numbers{4}},
      {"sign_values", Numbers{1, -1, -1, 1}},
      {"weight_names", Names{"blk.0.ssm_out.weight"}}};
  const TempFolder folder;
  for (const Case& each : std::vector<Case>{
           {"version", 2U, "nothing was thrown"},
           {"version", 3U, "prism.hadamard.version is 3, so the weights are rotated in a way"},
           {"seed", 7U, "prism.hadamard.seed is set, so"},
           {"transform", std::string("paley"), "transform is \"paley\", so"},
           {"axis", std::string("output"), "axis is \"output\", so"},
           {"sign_mode", std::string("hashed"), "sign_mode is \"hashed\", so"},
           {"block_size", 12U, "block_size is 12, so"},
           {"block_size", -4, "block_size is -4, so"},
           {"block_size", 8U, "block_size does not divide the rows of 4 in tensor"},
           {"sign_values", Numbers{1, 0, 1, 1}, "sign_values holds a value other than"},
           {"sign_widths", Numbers{8}, "sign_widths does not fit"},
           {"sign_widths", Numbers{2, 2}, "sign_widths does not fit"},
           {"sign_widths", Numbers{-4}, "sign_widths does not fit"},
           {"sign_widths", Numbers{1, 3}, "sign_widths lacks the rows of 4"},
           {"weight_names", Names{"norm"}, "lists 'norm', which is not one of"},
           {"inverse_weight_names", Names{"table"}, "lists 'table', which is not one of"},
           {"gdn_v_grouped", true, "gdn_v_grouped does not fit the heads"},
       }) {
    Metadata keys = model_metadata();
    for (const auto& [key, value] : good) keys.set("prism.hadamard." + key, value);
    keys.set("prism.hadamard." + each.key, each.value);
    const std::string file = gguf_bytes(
        keys, {{"blk.0.ssm_out.weight", BlockType::F32, {2, 4}}, {"norm", BlockType::F32, {4}}});
    EXPECT_THAT(error_opening(folder.write("a.gguf", file)), testing::HasSubstr(each.message));
  }
}

}  // namespace
}  // namespace lathe::test
