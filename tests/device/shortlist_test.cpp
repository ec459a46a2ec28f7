#include "device/cpu/shortlist.h"

#include "device/cpu/head.h"
#include "formats/checkpoint.h"
#include "support/each_isa.h"
#include "support/random_weights.h"
#include "support/support.h"
#include "support/tensor_file.h"

namespace lathe::test {
namespace {

class Shortlisting : public EachIsa {
 protected:
  static constexpr size_t kRows = 16384 + 7;
  static constexpr size_t kWidth = 64;

  Tensor save(const std::vector<float>& weights, const std::string& name = "head") const {
    TensorFile file;
    file.metadata.set("general.architecture", std::string("test"));
    const auto bytes = std::as_bytes(std::span(weights));
    file.add({name, BlockType::F32, {weights.size() / kWidth, kWidth}},
             {bytes.begin(), bytes.end()});
    return *Checkpoint(file.write(folder_.path() / (name + ".gguf"))).find(name);
  }

  // Returns whether the shortlist gave an answer, which must then be the whole head's.
  bool agrees(const Tensor& head, std::vector<float> inputs, size_t count) {
    Compute compute(table(), 2);
    const HostRows x{inputs.data(), inputs.size() / kWidth, kWidth};
    std::vector<float> whole(x.count * kRows);
    const CpuLinear linear(compute, {{&head}}, {});
    project(compute, {x}, std::array{CpuProduct{&linear, {whole.data(), x.count, kRows}}});
    std::vector<float> found(whole.size());
    if (!Shortlist(compute, head).score(compute, x, count, {found.data(), x.count, kRows}))
      return false;
    for (size_t first = 0; first < whole.size(); first += kRows) {
      std::vector<float> best(count);
      std::partial_sort_copy(&whole[first], &whole[first] + kRows, best.begin(), best.end(),
                             std::greater());
      for (size_t i = first; i < first + kRows; ++i) {
        if (found[i] == whole[i] || (found[i] == -INFINITY && whole[i] < best.back())) continue;
        ADD_FAILURE() << "logit " << i << " is " << found[i] << " and not " << whole[i];
      }
    }
    return true;
  }

  std::mt19937 random{1};

 private:
  TempFolder folder_;
};
LATHE_ON_EACH_ISA(Shortlisting);

TEST_P(Shortlisting, FindsTheLargestLogitsToTheBit) {
  const Tensor head = save(random_floats(kRows * kWidth, random));
  ASSERT_TRUE(Shortlist::suits(head));
  EXPECT_TRUE(agrees(head, random_floats(8 * kWidth, random), 1));
  EXPECT_TRUE(agrees(head, random_floats(8 * kWidth, random), 40));
}

// Qwen4 has no final norm, and Inkling's last rows are padding.
TEST_P(Shortlisting, ServesTheFirstRowsOfAHeadWithoutANorm) {
  constexpr size_t kUsed = kRows - 100;
  const Tensor matrix = save(random_floats(kRows * kWidth, random));
  Compute compute(table(), 2);
  std::vector<float> input = random_floats(kWidth, random);
  const auto logits = [&](size_t likeliest) {
    std::vector<float> values(kRows, 7);
    CpuHead(compute, {&matrix, Order::slice(0, kUsed)}, {})
        .read_out(compute, {{input.data(), 1, kWidth}}, likeliest, {values.data(), 1, kUsed});
    EXPECT_EQ(std::count(values.begin() + kUsed, values.end(), 7), kRows - kUsed) << likeliest;
    values.resize(kUsed);
    return values;
  };
  const std::vector<float> whole = logits(0);
  const std::vector<float> few = logits(1);
  EXPECT_GT(std::count(few.begin(), few.end(), -INFINITY), 0);
  const size_t best = std::max_element(whole.begin(), whole.end()) - whole.begin();
  EXPECT_EQ(few[best], whole[best]);
}

// Only the shortlist leaves logits out.
TEST_P(Shortlisting, ServesALongDraftUntilTheWholeHeadIsLoaded) {
  constexpr size_t kDraftRows = 17;
  const Tensor matrix = save(random_floats(kRows * kWidth, random));
  const Tensor gain = save(std::vector(kWidth, 1.0F), "gain");
  Compute compute(table(), 2);
  CpuHead head(compute, {&matrix}, {});
  const CpuNorm norm({{&gain}, 1e-5F});
  std::vector<float> inputs = random_floats(kDraftRows * kWidth, random);
  const auto is_shortlisted = [&](size_t rows, size_t likeliest) {
    std::vector<float> logits(rows * kRows);
    head.read_out(compute, {{inputs.data(), rows, kWidth}, &norm}, likeliest,
                  {logits.data(), rows, kRows});
    return std::count(logits.begin(), logits.end(), -INFINITY) > 0;
  };
  EXPECT_TRUE(is_shortlisted(kDraftRows, 1));
  EXPECT_FALSE(is_shortlisted(1, 0));
  EXPECT_FALSE(is_shortlisted(kDraftRows, 1));
  EXPECT_TRUE(is_shortlisted(4, 1));
}

// One large value in a block rounds all the others to zero, in the row or in the input.
TEST_P(Shortlisting, KeepsAWinnerThatRoundingHidesEntirely) {
  for (const bool hidden_in_row : {true, false}) {
    std::vector<float> weights = random_floats(kRows * kWidth, random, 1e-3F);
    std::vector<float> input(kWidth, 0);
    float* const winner = &weights[5000 * kWidth];
    std::fill_n(winner, kWidth, 0);
    std::fill_n(winner + 1, 31, 0.49F);
    std::fill_n(input.begin() + 1, 31, 0.49F);
    (hidden_in_row ? winner[0] : input[0]) = 127;
    weights[9000 * kWidth + 40] = 2.6F;  // a runner-up that the copy sees in full
    input[40] = 2.6F;
    EXPECT_TRUE(agrees(save(weights), input, 1));
  }
}

TEST_P(Shortlisting, GivesUpWhenItCannotTellRowsApart) {
  const Tensor head = save(std::vector(kRows * kWidth, 0.5F));
  EXPECT_FALSE(agrees(head, random_floats(kWidth, random), 1));
  EXPECT_FALSE(agrees(head, std::vector(kWidth, NAN), 1));
}

}  // namespace
}  // namespace lathe::test
