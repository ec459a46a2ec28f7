#include <algorithm>

#include "kernels/two_strips.h"
#include "support/each_isa.h"
#include "support/random_weights.h"

namespace lathe::test {
namespace {

class Matmul : public EachIsa {
 protected:
  size_t rows() const { return 2 * table().strip_rows; }

  std::vector<float> multiply(BlockType type, std::span<const std::byte> weights,
                              std::span<const float> inputs, size_t columns) const {
    return multiply_two_strips(table(), table().matrix(type), weights, inputs, columns);
  }

  // The tolerance is float rounding alone, so the inputs must survive quantisation unchanged.
  void expect_plain_product(BlockType type, std::span<const std::byte> blocks,
                            std::span<const float> inputs, size_t columns) const {
    const std::vector<float> weights = decoded(type, blocks);
    const std::vector<float> results = multiply(type, blocks, inputs, columns);
    for (size_t i = 0; i < results.size(); ++i) {
      const float* row = &weights[i % rows() * columns];
      const float* input = &inputs[i / rows() * columns];
      double expected = 0;
      double magnitude = 0;
      for (size_t column = 0; column < columns; ++column) {
        expected += static_cast<double>(row[column]) * input[column];
        magnitude += std::abs(static_cast<double>(row[column]) * input[column]);
      }
      ASSERT_NEAR(results[i], expected, 1e-5 * magnitude) << block_info(type).name << " at " << i;
    }
  }
};
LATHE_ON_EACH_ISA(Matmul);

// Whole multiples of a power of two that changes from block to block, the largest being 127.
std::vector<float> exact_inputs(size_t count, size_t block, std::mt19937& random) {
  std::vector<float> values(count);
  for (size_t first = 0; first < count; first += block) {
    const float unit = std::ldexp(1.0F, -static_cast<int>(random() % 4));
    for (size_t i = 0; i < block; ++i) values[first + i] = (random() % 255 - 127.0F) * unit;
    for (size_t span = 0; span + 32 <= block; span += 32) {
      values[first + span + random() % 32] = 127 * unit;
    }
  }
  return values;
}

TEST_P(Matmul, EqualsThePlainProductOfTheDecodedWeights) {
  std::mt19937 random(1);
  for (const BlockInfo& info : matrix_types()) {
    for (const size_t columns : {info.weights, awkward_columns(info)}) {
      expect_plain_product(info.type, random_blocks(info.type, rows() * columns, random),
                           exact_inputs(7 * columns, info.weights, random), columns);
    }
  }
}

TEST_P(Matmul, NoSumOverflowsOnExtremeCodesAndActivations) {
  constexpr size_t kColumns = 256;
  std::vector<float> inputs(2 * kColumns, 127);
  std::fill_n(inputs.begin(), kColumns, -127);
  for (const BlockInfo& info : matrix_types()) {
    if (info.weights == 1) continue;
    for (const int fill : {0x00, 0x7F, 0x80, 0xFF}) {
      std::vector blocks(row_bytes(info.type, rows() * kColumns), static_cast<std::byte>(fill));
      for (size_t offset = 0; offset < blocks.size(); offset += info.bytes) {
        set_scales(info.type, std::span(blocks).subspan(offset), 1);
      }
      expect_plain_product(info.type, blocks, inputs, kColumns);
    }
  }
}

TEST_P(Matmul, ATokensBitsDoNotDependOnItsCompany) {
  constexpr size_t kTokens = 37;
  std::mt19937 random(2);
  for (const BlockInfo& info : matrix_types()) {
    const size_t columns = awkward_columns(info);
    const std::vector<std::byte> blocks = random_blocks(info.type, rows() * columns, random);
    const std::vector<float> inputs = random_floats(kTokens * columns, random);
    const std::vector<float> all = multiply(info.type, blocks, inputs, columns);
    for (size_t tokens = 1; tokens <= 13; ++tokens) {
      EXPECT_EQ(multiply(info.type, blocks, std::span(inputs).last(tokens * columns), columns),
                std::vector(all.end() - tokens * rows(), all.end()))
          << info.name << " with " << tokens;
    }
  }
}

TEST_P(Matmul, RowsAsAFileHasThemGiveTheBitsOfPackedOnes) {
  std::mt19937 random(5);
  for (const BlockInfo& info : matrix_types()) {
    const size_t columns = awkward_columns(info);
    const std::vector<std::byte> blocks = random_blocks(info.type, rows() * columns, random);
    for (const size_t tokens : {1, 35}) {
      const std::vector<float> inputs = random_floats(tokens * columns, random);
      EXPECT_EQ(multiply_two_strips(table(), table().matrix(info.type), blocks, inputs, columns,
                                    Held::kAsStored),
                multiply(info.type, blocks, inputs, columns))
          << info.name;
    }
  }
}

TEST_P(Matmul, ExpandedCodebooksGiveTheBitsOfCompactOnes) {
  std::mt19937 random(6);
  size_t codebooks = 0;
  for (const BlockInfo& info : matrix_types()) {
    const kernels::MatrixKernel kernel = table().matrix(info.type);
    if (kernel.expanded == nullptr) continue;
    ++codebooks;
    const std::vector<std::byte> blocks = random_blocks(info.type, rows() * 768, random);
    for (const size_t tokens : {1, 2, 3, 35}) {
      const std::vector<float> inputs = random_floats(tokens * 768, random);
      EXPECT_EQ(multiply_two_strips(table(), kernel, blocks, inputs, 768, Held::kExpanded),
                multiply(info.type, blocks, inputs, 768))
          << info.name;
    }
  }
  EXPECT_EQ(codebooks, 7);
}

TEST_P(Matmul, RoundsActivationsToTheNearestCode) {
  std::mt19937 random(3);
  for (const BlockType type : {BlockType::Q8_0, BlockType::Q4_K}) {
    const size_t columns = block_info(type).weights;
    const std::vector<std::byte> blocks = random_blocks(type, rows() * columns, random);
    std::vector<float> exact(columns, 127);
    std::vector<float> nearby = exact;
    for (size_t i = 1; i < columns; ++i) {
      exact[i] = random() % 200 - 100.0F;
      nearby[i] = exact[i] + (i % 2 == 0 ? 0.49F : -0.49F);
    }
    EXPECT_EQ(multiply(type, blocks, nearby, columns), multiply(type, blocks, exact, columns));
  }
}

TEST_P(Matmul, ZerosGiveZeroAndNanIsNotHidden) {
  std::mt19937 random(4);
  for (const BlockInfo& info : matrix_types()) {
    const std::vector<std::byte> blocks = random_blocks(info.type, rows() * 256, random);
    std::vector<float> inputs(256, 0);
    EXPECT_EQ(multiply(info.type, blocks, inputs, 256), std::vector<float>(rows(), 0));
    inputs[77] = NAN;
    EXPECT_TRUE(std::isnan(multiply(info.type, blocks, inputs, 256)[0])) << info.name;
  }
}

}  // namespace
}  // namespace lathe::test
