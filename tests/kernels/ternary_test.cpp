#include "kernels/two_strips.h"
#include "support/each_isa.h"
#include "support/random_weights.h"

namespace lathe::test {
namespace {

using kernels::TernaryInputs;
using kernels::TernaryScales;

class TernaryMatmul : public EachIsa {
 protected:
  size_t rows() const { return 2 * table().strip_rows; }

  static int trit(const std::byte* groups, size_t column) {
    const auto byte = static_cast<int>(groups[column / 64 * 16 + column % 16]);
    return ((byte >> (column % 64 / 16 * 2)) & 3) - 1;
  }

  // The rounded activations of each span, and what one step of them is worth.
  static std::pair<std::vector<int>, std::vector<float>> rounded(std::span<const float> values,
                                                                 size_t span) {
    std::vector<int> codes;
    std::vector<float> steps;
    for (size_t first = 0; first < values.size(); first += span) {
      const auto part = values.subspan(first, std::min(span, values.size() - first));
      float peak = 1e-5F;
      for (const float value : part) peak = std::max(peak, std::abs(value));
      for (const float value : part) {
        codes.push_back(static_cast<int>(std::nearbyint(value * (127 / peak))));
        steps.push_back(peak / 127);
      }
    }
    return {codes, steps};
  }

  void expect_bitnet_arithmetic(const std::vector<std::byte>& weights,
                                std::span<const float> inputs, size_t columns) const {
    const std::vector<float> results = multiply_two_strips(
        table(), table().ternary(TernaryScales::kPerMatrix, TernaryInputs::kPerToken), weights,
        inputs, columns);
    for (size_t token = 0; token < inputs.size() / columns; ++token) {
      const auto [codes, steps] = rounded(inputs.subspan(token * columns, columns), columns);
      for (size_t row = 0; row < rows(); row += 3) {
        int sum = 0;
        for (size_t i = 0; i < columns; ++i) sum += trit(&weights[row * columns / 4], i) * codes[i];
        ASSERT_EQ(results[token * rows() + row], sum * steps[0]) << columns << " " << token;
      }
    }
  }
};
LATHE_ON_EACH_ISA(TernaryMatmul);

std::vector<std::byte> random_bytes(size_t count, std::mt19937& random) {
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

TEST_P(TernaryMatmul, IsExactlyTheIntegerProductForAnyBatch) {
  std::mt19937 random(1);
  for (const size_t columns : {64, 576, 8640}) {
    const std::vector<std::byte> weights = random_bytes(rows() * columns / 4, random);
    for (size_t tokens = 1; tokens <= (columns == 576 ? 13 : 2); ++tokens) {
      expect_bitnet_arithmetic(weights, random_floats(tokens * columns, random), columns);
    }
    expect_bitnet_arithmetic(weights, random_floats(columns, random, 1e-6F), columns);
  }
}

TEST_P(TernaryMatmul, NoSumOverflowsOnTheWorstInput) {
  constexpr size_t kColumns = 8640;
  for (const int fill : {0x00, 0xAA, 0xFF}) {
    for (const size_t tokens : {1, 2, 4}) {
      for (const float value : {-1.0F, 1.0F}) {
        expect_bitnet_arithmetic(std::vector(rows() * kColumns / 4, static_cast<std::byte>(fill)),
                                 std::vector(tokens * kColumns, value), kColumns);
      }
    }
  }
}

TEST_P(TernaryMatmul, AppliesScalesPerBlockOnEitherSide) {
  constexpr size_t kColumns = 768;
  constexpr size_t kTokens = 35;
  std::mt19937 random(2);
  std::vector<std::byte> weights = random_bytes(rows() * 3 * 66, random);
  std::vector<float> scales;
  for (size_t block = 0; block < weights.size(); block += 66) {
    const uint16_t half = float_to_half(scales.emplace_back((1 + random() % 16) / 16.0F));
    std::memcpy(&weights[block + 64], &half, sizeof half);
  }
  const std::vector<float> inputs = random_floats(kTokens * kColumns, random);
  const auto last = std::span(inputs).last(kColumns);
  for (const TernaryInputs form : {TernaryInputs::kPerToken, TernaryInputs::kPerBlock}) {
    const kernels::MatrixKernel kernel = table().ternary(TernaryScales::kPerBlock, form);
    const std::vector<float> alone = multiply_two_strips(table(), kernel, weights, last, kColumns);
    const std::vector<float> all = multiply_two_strips(table(), kernel, weights, inputs, kColumns);
    EXPECT_EQ(alone, std::vector(all.end() - rows(), all.end()));
    const auto [codes, steps] = rounded(last, form == TernaryInputs::kPerToken ? kColumns : 256);
    for (size_t row = 0; row < rows(); ++row) {
      double expected = 0;
      for (size_t i = 0; i < kColumns; ++i) {
        const size_t block = row * 3 + i / 256;
        expected +=
            trit(&weights[block * 66], i % 256) * codes[i] * double{scales[block]} * steps[i];
      }
      EXPECT_NEAR(alone[row], expected, 1e-4);
    }
  }
}

}  // namespace
}  // namespace lathe::test
