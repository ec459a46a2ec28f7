#include "support/each_isa.h"
#include "support/random_weights.h"
#include "support/support.h"

namespace lathe::test {
namespace {

class Maths : public EachIsa {};
LATHE_ON_EACH_ISA(Maths);

constexpr std::array<size_t, 6> kLengths{1, 3, 16, 17, 50, 1001};

TEST_P(Maths, RmsNormFollowsItsFormula) {
  std::mt19937 random(1);
  for (const size_t length : kLengths) {
    const std::vector<float> values = random_floats(length, random, 0.01F);
    const std::vector<float> gain = random_floats(length, random);
    std::vector<float> out(length + 1, 7);
    table().rms_norm(values.data(), gain.data(), length, 1e-5F, out.data());
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    for (size_t i = 0; i < length; ++i) {
      EXPECT_NEAR(out[i], values[i] * gain[i] / std::sqrt(squares / length + 1e-5), 1e-5);
    }
    EXPECT_EQ(out.back(), 7);
  }
}

TEST_P(Maths, SiluIsAccurateAndTheSameInATail) {
  std::vector<float> gates{-1e30F, -200, 200, 1e30F};
  for (int i = -800; i <= 800; ++i) gates.push_back(i * 0.1F);
  const std::vector<float> ups(gates.size(), 3);
  std::vector<float> out(gates.size());
  table().silu_multiply(gates.data(), ups.data(), gates.size(), out.data());
  for (size_t i = 0; i < gates.size(); ++i) {
    const double expected = 3.0 * gates[i] / (1 + std::exp(-static_cast<double>(gates[i])));
    EXPECT_NEAR(out[i], expected, 1e-6 * std::abs(expected) + (gates[i] < -88 ? 1e-7 : 0));
    float alone = 0;
    table().silu_multiply(&gates[i], &ups[i], 1, &alone);
    EXPECT_EQ(alone, out[i]);
  }
}

TEST_P(Maths, ExactGeluIsAccurateAndTheSameInATail) {
  std::vector<float> values{-1e30F, -200, 200, 1e30F};
  for (int i = -800; i <= 800; ++i) values.push_back(i * 0.01F);
  std::vector<float> out(values.size());
  table().gelu_exact(values.data(), values.size(), out.data());
  for (size_t i = 0; i < values.size(); ++i) {
    const double expected = values[i] * std::erfc(-values[i] / std::sqrt(2.0)) / 2;
    EXPECT_NEAR(out[i], expected, 1e-7 * (1 + std::abs(expected))) << values[i];
    float alone = 0;
    table().gelu_exact(&values[i], 1, &alone);
    EXPECT_EQ(alone, out[i]);
  }
}

TEST_P(Maths, ElementwiseOperationsFollowTheirFormulas) {
  std::mt19937 random(2);
  for (const size_t pairs : kLengths) {
    const std::vector<float> before = random_floats(2 * pairs, random);
    const std::vector<float> cosines = random_floats(pairs, random);
    const std::vector<float> sines = random_floats(pairs, random);
    std::vector<float> after = before;
    table().rotate(after.data(), cosines.data(), sines.data(), pairs);
    std::vector<float> sums(pairs);
    table().add(cosines.data(), sines.data(), pairs, sums.data());
    std::vector<float> scaled(pairs);
    table().scale(sines.data(), 3, pairs, scaled.data());
    std::vector<float> gated(pairs);
    table().relu2_multiply(cosines.data(), sines.data(), pairs, gated.data());
    for (size_t i = 0; i < pairs; ++i) {
      EXPECT_EQ(scaled[i], 3 * sines[i]);
      EXPECT_EQ(gated[i], cosines[i] > 0 ? cosines[i] * cosines[i] * sines[i] : 0);
      EXPECT_EQ(after[i], before[i] * cosines[i] - before[pairs + i] * sines[i]);
      EXPECT_EQ(after[pairs + i], before[pairs + i] * cosines[i] + before[i] * sines[i]);
      EXPECT_EQ(sums[i], cosines[i] + sines[i]);
    }
  }
}

TEST_P(Maths, LogSumExpSurvivesLargeValuesAndShowsNan) {
  std::mt19937 random(3);
  for (const size_t length : kLengths) {
    std::vector<float> values = random_floats(length, random, 4);
    double sum = 0;
    for (float& value : values) sum += std::exp((value -= 500) + 500.0);
    EXPECT_NEAR(table().log_sum_exp(values.data(), length), std::log(sum) - 500, 1e-4);
    values[length / 2] = NAN;
    EXPECT_TRUE(std::isnan(table().log_sum_exp(values.data(), length)));
  }
}

TEST(Select, TakesTheFastestAndListsTheChoices) {
  EXPECT_EQ(&kernels::select(""), kernels::supported().front());
  EXPECT_STREQ(kernels::select("portable").name, "portable");
  EXPECT_THAT(error_of([] { kernels::select("vax"); }), testing::HasSubstr("portable"));
}

}  // namespace
}  // namespace lathe::test
