#include "engine/sampling/sampler.h"

#include <map>
#include <numeric>

#include "base/strings.h"
#include "engine/sampling/truncation.h"
#include "support/random_weights.h"
#include "support/support.h"

namespace lathe::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

const std::vector<float> kFourLogits{std::log(0.1F), std::log(0.4F), std::log(0.2F),
                                     std::log(0.3F)};

SamplingOptions unfiltered() {
  SamplingOptions options;
  options.temperature = 1;
  options.top_k = 0;
  options.top_p = 1;
  options.min_p = 0;
  return options;
}

void expect_shares(SamplingOptions options, const std::vector<double>& expected) {
  constexpr int kDraws = 10000;
  std::vector<double> shares(kFourLogits.size());
  for (int seed = 0; seed < kDraws; ++seed) {
    options.seed = seed;
    shares[Sampler(kernels::select(""), options, 0).draw(kFourLogits, {}).token] += 1.0 / kDraws;
  }
  EXPECT_THAT(shares, Pointwise(DoubleNear(0.02), expected));  // four standard errors
  for (size_t i = 0; i < shares.size(); ++i) EXPECT_EQ(shares[i] == 0, expected[i] == 0);
}

Token greedy(SamplingOptions options, const std::vector<float>& logits,
             const std::vector<Token>& history = {}, size_t prompt_tokens = 0) {
  options.temperature = 0;
  return Sampler(kernels::select(""), options, prompt_tokens).draw(logits, history).token;
}

TEST(Sampler, BansWhatWouldRepeatAnNgram) {
  const auto next = [](size_t size, const std::vector<Token>& history) {
    SamplingOptions options;
    options.no_repeat_ngram_size = size;
    return greedy(options, kFourLogits, history, history.size());
  };
  EXPECT_EQ(next(0, {1, 1, 1}), 1);
  EXPECT_EQ(next(1, {1, 3}), 2);
  EXPECT_EQ(next(2, {0, 1, 0, 3, 0}), 2);
  EXPECT_EQ(next(3, {2, 0, 1, 3, 0}), 1);
  EXPECT_EQ(next(3, {2, 0, 1, 2, 0}), 3);
  EXPECT_EQ(next(3, {1, 1}), 1);
  EXPECT_EQ(next(3, {1, 1, 1}), 3);
  EXPECT_THAT(error_of([&] { next(1, {0, 1, 2, 3}); }), testing::HasSubstr("no_repeat_ngram_size"));
}

TEST(Sampler, FollowsTheSoftmaxAtEachTemperature) {
  SamplingOptions options = unfiltered();
  expect_shares(options, {0.1, 0.4, 0.2, 0.3});
  options.temperature = 0.5F;
  expect_shares(options, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
}

TEST(Sampler, TruncatesByCountMassAndRatio) {
  for (const size_t top_k : {0, 40}) {
    SamplingOptions options = unfiltered();
    options.top_k = top_k;
    options.top_p = 0.65F;
    expect_shares(options, {0, 4 / 7.0, 0, 3 / 7.0});
    options.top_p = 0;
    expect_shares(options, {0, 1, 0, 0});
    options.top_p = 1;
    options.min_p = 0.4F;
    expect_shares(options, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
  }
  SamplingOptions options = unfiltered();
  options.top_k = 2;
  expect_shares(options, {0, 4 / 7.0, 0, 3 / 7.0});
  options.top_p = 0.5F;  // of the two that are left
  expect_shares(options, {0, 1, 0, 0});
}

// Seeded replies must stay as they are, so this spells the formula out, with no short cut.
TEST(Sampler, TakesTheLargestLogitAfterNoise) {
  const auto mix = [](uint64_t bits) {
    bits += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  };
  std::mt19937 random(1);
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SamplingOptions options = unfiltered();
    options.seed = seed;
    options.temperature = 0.1F * (1 + seed % 20);
    const std::vector<float> logits = random_floats(500, random);
    const std::vector<Token> history(seed % 7);
    std::vector<double> scores;
    for (size_t token = 0; token < logits.size(); ++token) {
      const uint64_t bits = mix(mix(mix(seed) + history.size()) + token);
      const double noise = -std::log(-std::log(((bits >> 12) + 0.5) * 0x1p-52));
      scores.push_back(logits[token] + options.temperature * noise);
    }
    ASSERT_EQ(Sampler(kernels::select(""), options, 0).draw(logits, history).token,
              std::max_element(scores.begin(), scores.end()) - scores.begin());
  }
}

TEST(Likeliest, AgreesWithSortingAndMissesNoDamage) {
  std::mt19937 random(1);
  for (size_t round = 0; round < 100; ++round) {
    std::vector<float> logits(41 + random() % 500);
    for (float& logit : logits) logit = random() % 9 == 0 ? -INFINITY : random() % 100;
    std::vector<Token> sorted(logits.size());
    std::iota(sorted.begin(), sorted.end(), 0);
    std::stable_sort(sorted.begin(), sorted.end(),
                     [&](Token a, Token b) { return logits[a] > logits[b]; });
    const size_t count = 1 + round % 40;
    const std::vector<Candidate> found = likeliest(logits, count);
    for (size_t i = 0; i < count; ++i) ASSERT_EQ(found.at(i).token, sorted[i]);

    logits[random() % logits.size()] = std::array{NAN, -NAN, INFINITY}[round % 3];
    EXPECT_THAT([&] { likeliest(logits, count); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("weights are damaged")));
  }
}

TEST(Sampler, AppliesBiasAndBans) {
  SamplingOptions options = unfiltered();
  options.logit_bias = {{1, -INFINITY}, {0, std::log(5.0F)}};
  expect_shares(options, {0.5, 0, 0.2, 0.3});
}

TEST(Sampler, BreaksTiesByTheLowerId) { EXPECT_EQ(greedy({}, {1, 5, 5, 5}), 1); }

TEST(Sampler, RepeatPenaltySeesOnlyRecentTokens) {
  SamplingOptions options;
  options.repeat_penalty = 2;
  options.repeat_last_n = 2;
  EXPECT_EQ(greedy(options, {3, 2, -9}, {0, 2}, 2), 1);
  EXPECT_EQ(greedy(options, {-2, -3, -9}, {0, 2}, 2), 1);
  EXPECT_EQ(greedy(options, {3, 2, -9}, {0, 2, 2}, 3), 0);
}

TEST(Sampler, PresenceAndFrequencyCountOnlyTheReply) {
  SamplingOptions options;
  options.frequency_penalty = 0.4F;
  EXPECT_EQ(greedy(options, {3, 2}, {0, 0, 0}, 0), 1);
  EXPECT_EQ(greedy(options, {3, 2}, {0, 0, 0}, 1), 0);
  options.presence_penalty = 0.4F;
  EXPECT_EQ(greedy(options, {3, 2}, {0, 0, 0}, 1), 1);
  EXPECT_EQ(greedy(options, {3, 2}, {0, 0, 0}, 2), 0);
}

// The entropy is 1.28 nats, and the surprises are 2.30, 0.92, 1.61 and 1.20.
TEST(Sampler, TypicalKeepsTheTokensNearestToTheEntropy) {
  for (const size_t top_k : {0, 40}) {
    SamplingOptions options = unfiltered();
    options.top_k = top_k;
    options.typical_p = 0.45F;
    expect_shares(options, {0, 0, 0.4, 0.6});
    EXPECT_EQ(greedy(options, kFourLogits), 3);
    options.min_p = 0.6F;  // of the likeliest that is left
    expect_shares(options, {0, 0, 0.4, 0.6});
    options.typical_p = 0;
    expect_shares(options, {0, 0, 0, 1});
  }
}

TEST(Sampler, TypicalAgreesWithSortingEverything) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<float> logits = random_floats(300, random);
    for (float& logit : logits) logit = random() % 9 == 0 ? -INFINITY : logit * (1 + round % 12);
    const float mass = 0.099F * (round % 11);
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    double entropy = 0;
    std::vector<Token> order;
    const auto chance = [&](Token token) { return std::exp(double{logits[token]}) / total; };
    for (Token token = 0; token < 300; ++token) {
      if (logits[token] == -INFINITY) continue;
      entropy -= chance(token) * std::log(chance(token));
      order.push_back(token);
    }
    std::ranges::sort(order, {}, [&](Token t) { return std::abs(std::log(chance(t)) + entropy); });
    size_t count = 0;
    for (double sum = 0; sum <= mass; ++count) sum += chance(order.at(count));
    order.resize(count);

    std::vector<Candidate> kept = logits_from(logits, -INFINITY);
    keep_typical(kept, mass);
    ASSERT_THAT(transformed(kept, &Candidate::token), testing::UnorderedElementsAreArray(order));
  }
}

TEST(Sampler, XtcDropsAllTopChoicesButTheLast) {
  SamplingOptions options = unfiltered();
  options.xtc_probability = 1;
  options.xtc_threshold = 0.15F;
  expect_shares(options, {1 / 3.0, 0, 2 / 3.0, 0});
  EXPECT_EQ(greedy(options, kFourLogits), 2);
  options.xtc_probability = 0.5F;
  expect_shares(options, {(0.1 + 1 / 3.0) / 2, 0.2, (0.2 + 2 / 3.0) / 2, 0.15});
  options.xtc_probability = 1;
  options.xtc_threshold = 0.35F;
  expect_shares(options, {0.1, 0.4, 0.2, 0.3});
  options.xtc_threshold = 0;
  options.logit_bias = {{0, -INFINITY}};
  expect_shares(options, {0, 0, 1, 0});
}

// What DRY takes from each token's logit. Token i is spelled as the letter i of `kAlphabet`.
std::vector<float> dry_penalties(DryOptions options, std::string_view text) {
  static constexpr std::string_view kAlphabet = "abcd:";
  const auto token_of = [](char letter) { return static_cast<Token>(kAlphabet.find(letter)); };
  options.multiplier = 1;
  options.base = 2;
  std::vector<float> logits(kAlphabet.size());
  penalize_repeats(
      options, transformed(text, token_of), [](Token token) { return kAlphabet.substr(token, 1); },
      logits);
  return transformed(logits, std::negate());
}

TEST(Dry, GrowsWithTheLongestRepeatThatATokenWouldExtend) {
  using testing::ElementsAre;
  EXPECT_THAT(dry_penalties({}, ""), testing::Each(0));
  EXPECT_THAT(dry_penalties({}, "abca"), testing::Each(0));
  EXPECT_THAT(dry_penalties({}, "abcab"), ElementsAre(0, 0, 1, 0, 0));
  EXPECT_THAT(dry_penalties({}, "abcdbccabc"), ElementsAre(0, 0, 1, 2, 0));
  EXPECT_THAT(dry_penalties({}, "aaaaa"), ElementsAre(4, 0, 0, 0, 0));
  EXPECT_THAT(dry_penalties({.allowed_length = 3}, "abcdbccabc"), ElementsAre(0, 0, 0, 1, 0));
  EXPECT_THAT(dry_penalties({.last_n = 9}, "abcdbccabc"), ElementsAre(0, 0, 1, 1, 0));
  EXPECT_THAT(dry_penalties({.last_n = 0}, "aaaaa"), testing::Each(0));
  EXPECT_EQ(dry_penalties({.last_n = 999}, std::string(999, 'a'))[0], 1e30F);
}

TEST(Dry, NoRepeatReachesAcrossABreakerOrAnImage) {
  using testing::ElementsAre;
  EXPECT_THAT(dry_penalties({}, "a:bcda:bc"), ElementsAre(0, 0, 0, 1, 0));
  EXPECT_THAT(dry_penalties({.breakers = {}}, "a:bcda:bc"), ElementsAre(0, 0, 0, 4, 0));
  EXPECT_THAT(dry_penalties({.breakers = {"a:b"}}, "a:bcda:bc"), testing::Each(0));
  EXPECT_THAT(dry_penalties({}, "ab:ab"), testing::Each(0));  // a breaker itself is free
  EXPECT_THAT(dry_penalties({}, "a?bcda?bc"), ElementsAre(0, 0, 0, 1, 0));
  EXPECT_THAT(dry_penalties({}, "ab?ab"), testing::Each(0));
}

TEST(Mirostat, HoldsTheMeanSurpriseAtItsTarget) {
  std::vector<float> zipf(500);
  for (size_t i = 0; i < zipf.size(); ++i) zipf[i] = -1.1F * std::log(i + 1.0F);
  for (const size_t version : {1, 2}) {
    for (const float tau : {2.0F, 4.0F}) {
      SamplingOptions options;
      options.temperature = 1;
      options.top_k = 1;  // which it replaces
      options.mirostat = {version, tau};
      options.seed = 1;
      Sampler sampler(kernels::select(""), options, 0);
      std::vector<Token> reply;
      double bits = 0;
      while (reply.size() < 600) {
        const Draw drawn = sampler.draw(zipf, reply);
        ASSERT_EQ(sampler.draw(zipf, reply).candidates.size(), drawn.candidates.size());
        sampler.commit(drawn);
        reply.push_back(drawn.token);
        bits -= drawn.score(0).chosen.logprob / std::log(2);
      }
      EXPECT_NEAR(bits / reply.size(), tau, 0.15) << version;
    }
  }
}

TEST(Mirostat, BeginsAtTwiceItsTarget) {
  SamplingOptions options = unfiltered();
  options.mirostat = {2, 1};  // a chance of 1/4
  expect_shares(options, {0, 4 / 7.0, 0, 3 / 7.0});
  options.mirostat.tau = 0;
  expect_shares(options, {0, 1, 0, 0});

  // With an exponent of 2 and many tokens, the paper's k is the root of 2 to the bound.
  std::vector<float> zipf(1000);
  for (size_t i = 0; i < zipf.size(); ++i) zipf[i] = -2 * std::log(i + 1.0F);
  options.mirostat = {1, 5};
  EXPECT_EQ(Sampler(kernels::select(""), options, 0).draw(zipf, {}).candidates.size(), 32);
}

TEST(Sampler, EverySamplerKeepsToTheMask) {
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<float> all) {
    return all.begin()[random() % all.size()];
  };
  for (int round = 0; round < 2000; ++round) {
    SamplingOptions options;
    options.seed = round;
    options.temperature = one_of({0, 1e-40F, 1, 100});
    options.top_k = random() % 3 * 4;
    options.top_p = one_of({0, 0.9F, 1});
    options.min_p = one_of({0, 0.1F, 1});
    options.typical_p = one_of({0, 0.5F, 0.9999999F, 1});
    options.xtc_probability = one_of({0, 1});
    options.xtc_threshold = one_of({0, 0.1F, 1});
    options.dry = {one_of({0, 1, 1e6F}), one_of({1, 100}), random() % 3};
    options.mirostat = {random() % 3, one_of({0, 5, 100}), one_of({0.1F, 100})};
    Sampler sampler(kernels::select(""), options, 0, [](Token) { return "a"; });
    const Token allowed = 1 + random() % 3;
    const auto mask = [&](std::span<float> all) {
      std::ranges::fill(all.first(all.size() - allowed), -INFINITY);
    };
    for (std::vector<Token> reply; reply.size() < 8;) {
      const auto logits = round % 5 == 0 ? std::vector<float>(10) : random_floats(10, random);
      const Draw drawn = sampler.draw(logits, reply, mask);
      ASSERT_GE(drawn.token, 10 - allowed) << round;
      ASSERT_LE(drawn.score(0).chosen.logprob, 0) << round;
      sampler.commit(drawn);
      reply.push_back(drawn.token);
    }
  }
}

TEST(Sampler, ScoresADrawAmongWhatWasLeft) {
  SamplingOptions options = unfiltered();
  options.top_k = 2;
  options.temperature = 0.5F;
  const TokenScore score = Sampler(kernels::select(""), options, 0).draw(kFourLogits, {}).score(3);
  ASSERT_THAT(transformed(score.top, &TokenLogprob::token), testing::ElementsAre(1, 3));
  EXPECT_NEAR(std::exp(score.top[0].logprob), 16 / 25.0, 1e-6);
  EXPECT_THAT(score.top, testing::Contains(score.chosen));
}

TEST(Sampler, NeedsEveryLogitUnlessTheLargestFewDecide) {
  const auto needed = [](const SamplingOptions& options) {
    return Sampler(kernels::select(""), options, 0).likeliest_needed();
  };
  SamplingOptions options;
  EXPECT_EQ(needed(options), 40);
  options.top_k = 256;
  EXPECT_EQ(needed(options), 0);
  options.temperature = 0;
  EXPECT_EQ(needed(options), 1);
  options.presence_penalty = 1;
  EXPECT_EQ(needed(options), 0);

  options = {};
  options.temperature = 0;
  options.xtc_probability = 1;
  EXPECT_EQ(needed(options), 40);
  options.dry.multiplier = 1;
  EXPECT_EQ(needed(options), 0);
  options = {};
  options.mirostat.version = 2;
  EXPECT_EQ(needed(options), 0);
}

TEST(Sampler, NoiseDependsOnlyOnSeedAndPosition) {
  SamplingOptions options = unfiltered();
  options.seed = 7;
  const Sampler sampler(kernels::select(""), options, 0);
  const std::vector<float> flat(1000, 0);
  std::map<Token, int> chosen;
  for (size_t position = 0; position < 20; ++position) {
    const Token token = sampler.draw(flat, std::vector<Token>(position, 1)).token;
    EXPECT_EQ(sampler.draw(flat, std::vector<Token>(position, 2)).token, token);
    ++chosen[token];
  }
  EXPECT_GT(chosen.size(), 15);
}

}  // namespace
}  // namespace lathe::test
