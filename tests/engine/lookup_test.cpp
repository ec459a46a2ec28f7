#include "engine/drafting/lookup.h"

#include "engine/drafting/costs.h"
#include "support/random_model.h"

namespace lathe::test {
namespace {

std::vector<Token> looked_up(const std::vector<Token>& text, size_t most = 4) {
  return Lookup().guess(text, most).tokens;
}

TEST(Lookup, GoesOnAsTheLongestMatchDid) {
  using testing::ElementsAre;
  EXPECT_THAT(looked_up({7}), ElementsAre());
  EXPECT_THAT(looked_up({1, 2, 3}), ElementsAre());
  EXPECT_THAT(looked_up({1, 2, 3, 4, 5, 9, 3, 6, 1, 2, 3}), ElementsAre(4, 5, 9, 3));
  EXPECT_THAT(looked_up({3, 4, 3, 5, 3}, 1), ElementsAre(5));
  EXPECT_THAT(looked_up({1, 2, 1}, 5), ElementsAre(2, 1, 2, 1, 2));
  EXPECT_THAT(looked_up({1, 2, -1, -1, 1}), ElementsAre(2));
}

// Of 320 tokens, each pair has stood somewhere else too.
TEST(Lookup, FindsACopyInALongTextAndPicksItUpAfterAnEdit) {
  std::vector<Token> text = random_tokens(100'000, 1);
  const std::vector<Token> source(text.begin() + 500, text.begin() + 700);
  Lookup lookup;
  for (size_t i = 0; i < 190; ++i) {
    text.push_back(i == 100 ? kRandomVocabulary : source[i]);
    const Lookup::Guess guess = lookup.guess(text, 8);
    if (i < 3 || i == 100 || i == 101) continue;
    ASSERT_EQ(guess.tokens, std::vector(&source[i + 1], &source[i + 9])) << i;
    EXPECT_TRUE(i != 99 || guess.chances[0] > 0.99);
  }
}

TEST(Lookup, GuessesOnlyWhatFollowedTheLastTokenAndLearnsThatItIsWrong) {
  const std::vector<Token> whole = random_tokens(3000, 2);
  Lookup lookup;
  for (size_t length = 1; length < whole.size(); ++length) {
    const std::span<const Token> text(whole.data(), length);
    const Lookup::Guess guess = lookup.guess(text, 1);
    if (guess.tokens.empty()) continue;
    const std::array pair{text.back(), guess.tokens[0]};
    ASSERT_NE(std::search(text.begin(), text.end(), pair.begin(), pair.end()), text.end());
  }
  std::vector<Token> text = whole;
  text.insert(text.end(), {kRandomVocabulary, whole.back()});
  EXPECT_LT(lookup.guess(text, 1).chances.at(0), 0.05);
}

TEST(DraftCosts, DraftsAreShorterWhenLessSureOrDearerOrInCompany) {
  const auto length = [](double chance, double row, size_t replies, double token_cost = 0) {
    return DraftCosts(row, 0).choose(std::vector(16, chance), 0, replies, token_cost).length;
  };
  EXPECT_EQ(length(0.99, 0.1, 1), 16);
  const size_t usual = length(0.8, 0.1, 1);
  EXPECT_EQ(usual, 6);
  EXPECT_LT(length(0.5, 0.1, 1), usual);
  EXPECT_LT(length(0.8, 0.5, 1), usual);
  EXPECT_LT(length(0.8, 0.1, 8), usual);
  EXPECT_LT(length(0.8, 0.1, 1, 0.3), usual);
  const DraftCosts costs(0.1, 0);
  EXPECT_LT(costs.choose(std::vector(16, 0.05), 0, 1, 0).gain, 1);
  EXPECT_EQ(costs.choose(std::vector(16, 0.8), 9, 1, 0).length, 9);
  EXPECT_EQ(costs.choose(std::vector(8, 0.8), 9, 1, 0).length, 0);
}

TEST(DraftCosts, FollowMeasuredTimesThroughDriftAndStalls) {
  for (const double row : {0.03, 0.2, 0.6}) {
    std::mt19937 random(1);
    DraftCosts costs(0.15, 0.05);
    for (size_t pass = 0; pass < 300; ++pass) {
      const size_t rows = 1 + random() % 12;
      const double unit = 0.02 + 0.0001 * pass;
      const double stall = random() % 20 == 0 ? 1 : 0;
      costs.note_pass(rows, unit * (1 + row * (rows - 1)) + stall);
      costs.note_guess(1, 0.3 * unit);
    }
    EXPECT_NEAR(costs.pass(2) - 1, row, row / 3);
    EXPECT_NEAR(costs.guess(), 0.3, 0.1);
  }
}

}  // namespace
}  // namespace lathe::test
