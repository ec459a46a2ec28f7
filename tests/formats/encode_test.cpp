#include "formats/encode.h"

#include <cmath>
#include <random>

#include "base/half.h"
#include "support/support.h"

namespace lathe::test {
namespace {

using enum BlockType;

constexpr size_t kEncodedColumns = 512;

struct EncoderCase {
  BlockType type;
  double error;  // of llama.cpp's encoder on normal weights, as a share of their variance
};

std::vector<float> normal_weights(size_t count, float deviation = 1) {
  std::mt19937 random(7);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> weights(count);
  for (float& weight : weights) weight = normal(random);
  return weights;
}

std::vector<float> uneven_importance() {
  std::vector<float> importance = normal_weights(kEncodedColumns, 2);
  for (float& value : importance) value = std::exp(value - 2);
  return importance;
}

std::vector<std::byte> encoded(BlockType type, std::span<const float> weights,
                               std::span<const float> importance = {}) {
  std::vector<std::byte> blocks(row_bytes(type, weights.size()));
  encode_blocks(type, weights, {importance, /*thorough=*/!importance.empty()}, blocks);
  return blocks;
}

std::vector<float> round_trip(BlockType type, std::span<const float> weights,
                              std::span<const float> importance = {}) {
  std::vector<float> restored(weights.size());
  decode_blocks(type, encoded(type, weights, importance), restored);
  return restored;
}

double relative_error(std::span<const float> weights, std::span<const float> restored,
                      std::span<const float> importance = {}) {
  double error = 0;
  double energy = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double cost = importance.empty() ? 1 : importance[i % importance.size()];
    error += cost * std::pow(double{weights[i]} - restored[i], 2);
    energy += cost * std::pow(weights[i], 2);
  }
  return error / energy;
}

class Encoder : public testing::TestWithParam<EncoderCase> {
 protected:
  const BlockType type = GetParam().type;
};

TEST_P(Encoder, LeavesLessErrorThanTheReferenceAtAnyMagnitude) {
  for (const float deviation : {0.02F, 1.0F, 5000.0F}) {
    const std::vector<float> weights = normal_weights(128 * kEncodedColumns, deviation);
    EXPECT_LT(relative_error(weights, round_trip(type, weights)), GetParam().error) << deviation;
  }
}

TEST_P(Encoder, MovesErrorAwayFromImportantColumns) {
  const std::vector<float> weights = normal_weights(32 * kEncodedColumns);
  const std::vector<float> importance = uneven_importance();
  EXPECT_LT(relative_error(weights, round_trip(type, weights, importance), importance),
            0.6 * relative_error(weights, round_trip(type, weights), importance));
}

TEST_P(Encoder, GivesARowTheSameBytesInAnyCompany) {
  const size_t columns = 3 * block_info(type).weights;
  const std::vector<float> weights = normal_weights(5 * columns);
  std::vector<float> importance = uneven_importance();
  importance.resize(columns, 1);
  for (const auto costs : {std::span<const float>(), std::span<const float>(importance)}) {
    std::vector<std::byte> by_rows;
    for (size_t at = 0; at < weights.size(); at += columns) {
      const auto row = encoded(type, std::span(weights).subspan(at, columns), costs);
      by_rows.insert(by_rows.end(), row.begin(), row.end());
    }
    EXPECT_EQ(by_rows, encoded(type, weights, costs));
  }
}

TEST_P(Encoder, KeepsZerosAndVanishingWeightsAtZero) {
  for (const float value : {0.0F, 1e-42F, -1e-30F}) {
    EXPECT_THAT(round_trip(type, std::vector(kEncodedColumns, value), uneven_importance()),
                testing::Each(0.0F));
  }
}

TEST_P(Encoder, SurvivesAwkwardRows) {
  std::vector<std::vector<float>> rows;
  for (const float value : {0.37F, -0.37F, kLargestHalf, -kLargestHalf}) {
    rows.emplace_back(kEncodedColumns, value);
    rows.emplace_back(kEncodedColumns, 0).at(40) = value;
    std::vector<float>& alternating = rows.emplace_back(kEncodedColumns, value);
    for (size_t i = 0; i < kEncodedColumns; i += 2) alternating[i] = -value;
  }
  for (float& weight : rows.emplace_back(normal_weights(kEncodedColumns))) weight += 10;
  for (const std::vector<float>& row : rows) {
    for (const std::vector<float>& importance : {std::vector<float>(), uneven_importance()}) {
      EXPECT_LT(relative_error(row, round_trip(type, row, importance), importance), 0.025)
          << row[40] << " " << row[41];
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Types, Encoder,
                         testing::Values(EncoderCase{Q4_0, 7.37e-3}, EncoderCase{Q4_1, 6.12e-3},
                                         EncoderCase{Q5_0, 1.82e-3}, EncoderCase{Q5_1, 1.43e-3},
                                         EncoderCase{Q8_0, 2.86e-5}, EncoderCase{Q3_K, 2.27e-2},
                                         EncoderCase{Q4_K, 5.09e-3}, EncoderCase{Q5_K, 1.30e-3},
                                         EncoderCase{Q6_K, 3.15e-4}),
                         [](const auto& test) {
                           return std::string(block_info(test.param.type).name);
                         });

TEST(Encode, FloatTypesKeepWhatTheyCanHold) {
  const std::vector<float> weights{0, 1, -2.5F, 0x1p-20F, 256};
  for (const BlockType type : {F32, F16, BF16}) EXPECT_EQ(round_trip(type, weights), weights);
}

TEST(Encode, Q80NeverUsesMinus128) {
  const auto blocks = encoded(Q8_0, normal_weights(32 * kEncodedColumns), uneven_importance());
  for (size_t i = 0; i < blocks.size(); ++i) {
    ASSERT_TRUE(i % block_info(Q8_0).bytes < 2 || blocks[i] != std::byte{0x80});
  }
}

TEST(Encode, FindsTheFirstWeightThatATypeCannotHold) {
  const std::vector<float> weights{kLargestHalf, -7e4F, 3.4e38F, -INFINITY, NAN};
  EXPECT_EQ(find_unencodable(Q4_K, weights), 1);
  EXPECT_EQ(find_unencodable(F16, weights), 1);
  EXPECT_EQ(find_unencodable(BF16, weights), 2);
  EXPECT_EQ(find_unencodable(F32, weights), 3);
  EXPECT_EQ(find_unencodable(F32, std::vector{1.0F, -NAN}), 1);
  EXPECT_EQ(find_unencodable(F16, std::vector{1.0F, 2.0F}), 2);
}

TEST(Encode, RefusesOtherTypesAndBuffersThatDoNotMatch) {
  EXPECT_THAT(error_of([] { encoded(IQ3_S, normal_weights(256)); }), testing::HasSubstr("IQ3_S"));
  EXPECT_THROW(encoded(Q4_K, normal_weights(288)), Error);
  EXPECT_THROW(encoded(Q4_K, normal_weights(256), std::vector(32, 1.0F)), Error);
}

}  // namespace
}  // namespace lathe::test
