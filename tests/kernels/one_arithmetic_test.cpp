// Every tuned instruction set must give a product the same bits. No CPU runs them all, so each is
// held to stored digests of seeded products. A new digest means that users' logits change.
#include <gtest/gtest.h>

#include <bit>
#include <map>

#include "kernels/two_strips.h"
#include "support/random_weights.h"

namespace lathe::test {
namespace {

// The data comes from the generator's own words: distributions differ between C++ libraries.
class OneArithmetic : public testing::Test {
 protected:
  static constexpr size_t kRows = kernels::kMaxStripRows;

  void SetUp() override {
    tuned_.pop_back();  // the portable set does not fuse its multiply-adds
    if (tuned_.empty()) GTEST_SKIP() << "this CPU has no tuned instruction set";
  }

  static float signed_fraction(std::mt19937& random) {
    return (static_cast<float>(random() % 20001) - 10000) / 10007;
  }

  static std::vector<std::byte> seeded_rows(BlockType type, size_t columns) {
    std::mt19937 random(1);
    const BlockInfo& info = block_info(type);
    std::vector<std::byte> rows(kRows * row_bytes(type, columns));
    for (size_t offset = 0; offset < rows.size(); offset += info.bytes) {
      const std::span block(&rows[offset], info.bytes);
      const float value = signed_fraction(random);
      if (info.weights == 1) {
        set_float(type, block, value);
        continue;
      }
      for (std::byte& byte : block) byte = static_cast<std::byte>(random());
      set_scales(type, block, 1.25F + value);
    }
    return rows;
  }

  template <class KernelOf>
  void expect_digest(uint32_t expected, std::string_view name, std::span<const std::byte> weights,
                     size_t columns, const KernelOf& kernel_of) const {
    for (const kernels::Kernels* table : tuned_) {
      std::mt19937 random(2);
      uint32_t digest = 0;
      for (const size_t tokens : {1, 3, 14}) {
        std::vector<float> inputs(tokens * columns);
        for (float& input : inputs) input = signed_fraction(random);
        for (const float result :
             multiply_rows(*table, kernel_of(*table), kRows, weights, inputs, columns)) {
          ASSERT_TRUE(std::isfinite(result)) << name;
          digest = (std::rotl(digest, 5) ^ std::bit_cast<uint32_t>(result)) * 0x9E3779B1;
        }
      }
      EXPECT_EQ(digest, expected) << name << " on " << table->name;
    }
  }

 private:
  std::vector<const kernels::Kernels*> tuned_ = kernels::supported();
};

TEST_F(OneArithmetic, EveryTunedSetGivesAProductTheSameBits) {
  std::map<std::string_view, uint32_t> digests{
      {"F32", 0x22F19890},     {"F16", 0xA18C355C},    {"Q4_0", 0xF1B29503},
      {"Q4_1", 0x82B0A67B},    {"Q5_0", 0x3229D78C},   {"Q5_1", 0x7F185E5F},
      {"Q8_0", 0x2AC276D1},    {"Q2_K", 0x929317EF},   {"Q3_K", 0x4BDB6D83},
      {"Q4_K", 0xECB985D3},    {"Q5_K", 0x4D0E2A42},   {"Q6_K", 0x2033A483},
      {"IQ2_XXS", 0xC1363352}, {"IQ2_XS", 0x98CAA579}, {"IQ3_XXS", 0x411D0168},
      {"IQ1_S", 0x9542FF1B},   {"IQ4_NL", 0x63BB4E1C}, {"IQ3_S", 0x7ED38686},
      {"IQ2_S", 0xF30B3BF5},   {"IQ4_XS", 0xE002500F}, {"IQ1_M", 0xF000150B},
      {"BF16", 0x30CE382C},    {"MXFP4", 0x3DA5F4EA},  {"NVFP4", 0xB8C7E7D5},
      {"Q1_0", 0x01BB710C},    {"Q2_0", 0x7D43700D},   {"PQ2_0", 0xBDB7C88E},
      {"PTQ1_0", 0x0B3B4BA5}};
  for (const BlockInfo& info : matrix_types()) {
    const size_t columns = awkward_columns(info);
    expect_digest(digests[info.name], info.name, seeded_rows(info.type, columns), columns,
                  [&](const kernels::Kernels& table) { return table.matrix(info.type); });
  }
}

TEST_F(OneArithmetic, AndATernaryProductToo) {
  using kernels::TernaryInputs;
  using kernels::TernaryScales;
  constexpr size_t kColumns = 768;
  // Its codes and scales lie as the kernel's do, and any bytes are codes.
  const std::vector<std::byte> blocks = seeded_rows(BlockType::TQ2_0, kColumns);
  const auto expect = [&](TernaryScales scales, TernaryInputs inputs, uint32_t digest) {
    const size_t bytes = scales == TernaryScales::kPerBlock ? blocks.size() : kRows * kColumns / 4;
    expect_digest(digest, "ternary", std::span(blocks).first(bytes), kColumns,
                  [&](const kernels::Kernels& table) { return table.ternary(scales, inputs); });
  };
  expect(TernaryScales::kPerMatrix, TernaryInputs::kPerToken, 0x4C3F05DD);
  expect(TernaryScales::kPerMatrix, TernaryInputs::kPerBlock, 0x43D04B69);
  expect(TernaryScales::kPerBlock, TernaryInputs::kPerToken, 0x4AD2A0F2);
  expect(TernaryScales::kPerBlock, TernaryInputs::kPerBlock, 0xF760088E);
}

}  // namespace
}  // namespace lathe::test
