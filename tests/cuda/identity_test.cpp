// On cards too, a row's logits depend neither on its company nor on which card has which layer, nor
// on where its experts lie.
#include <gmock/gmock.h>

#include "cuda/cards.h"
#include "engine/adapter_scale_cases.h"

namespace lathe::test {
namespace {

// More than two segments, and more than the index picks.
constexpr size_t kCardLength = 310;

EngineOptions on_cards(EngineOptions options, std::vector<size_t> cards) {
  std::erase_if(cards, [count = count_test_cards()](size_t card) { return card >= count; });
  options.gpu.is_asked_for = true;
  options.gpu.layers = SIZE_MAX;
  options.gpu.cards = cards;
  options.context_size = 700;
  return options;
}

class CardIdentity : public testing::TestWithParam<IdentityCase>, protected IdentityFiles {
 protected:
  EngineOptions alone() const { return on_cards(options_for(GetParam(), 1, 512), {0}); }
  EngineOptions shared_out(size_t batch) const {
    return on_cards(options_for(GetParam(), 2, batch), {1, 0, 2});
  }

  const std::filesystem::path model_ = write(GetParam().family);
};

INSTANTIATE_TEST_SUITE_P(, CardIdentity, testing::ValuesIn(kIdentityCases), [](const auto& test) {
  std::string name = fmt::format("{}_{}", test.param.family, test.index);
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == '-' || c == '.'; }, '_');
  return name;
});

TEST_P(CardIdentity, AcrossBatchesCompanyCacheHitsAndCards) {
  const Checkpoint checkpoint(model_);
  LoneRunner reference(checkpoint, alone());
  Scheduler first = scheduler_for(reference);
  const std::vector<float> all = run_together(reference, first, {random_sequence(kCardLength, 1)});
  ASSERT_EQ(all.size(), kCardLength * kRandomVocabulary);

  LoneRunner runner(checkpoint, shared_out(107));
  Scheduler scheduler = scheduler_for(runner);
  EXPECT_TRUE(run_together(runner, scheduler,
                           {random_sequence(9, 2), random_sequence(kCardLength, 1)}) == all);
  for (const auto& [cached, rows] : {std::pair{64, 1}, {130, 14}, {305, 3}, {309, 1}}) {
    const auto from = all.begin() + cached * size_t{kRandomVocabulary};
    EXPECT_TRUE(run_together(runner, scheduler, {random_sequence(cached + rows, 1, cached)}) ==
                std::vector(from, from + rows * size_t{kRandomVocabulary}))
        << "after " << cached;
  }
}

// The replies keep to two tokens, so that the context has guesses, some of them right.
TEST_P(CardIdentity, OfDraftedRepliesWhosePassesOverlap) {
  std::vector<Request> requests;
  for (const size_t length : {5, 58}) {
    Request& request = requests.emplace_back(seeded_request(random_tokens(length, length), 14));
    request.sampling.temperature = 20;
    request.sampling.logit_bias = {{100, 1000}, {101, 1000}};
  }
  EngineOptions drafting = shared_out(24);
  drafting.drafting = Drafting::kAlways;
  drafting.draft_max = 3;
  LoneEngine crowded(model_, drafting);
  std::vector<Generation> running = crowded.submit(requests);
  LoneEngine solitary(model_, alone());
  size_t drafted = 0;
  for (size_t i = 0; i < requests.size(); ++i) {
    const Reply reply = collect(std::move(running[i]));
    ASSERT_EQ(reply.scores.size(), 14);
    EXPECT_TRUE(reply.scores == collect(solitary.submit(requests[i])).scores) << i;
    drafted += reply.finished.usage.drafted_tokens;
  }
  EXPECT_GT(drafted, 0);
}

class CardPlacement : public testing::Test, protected IdentityFiles {
 protected:
  // With a batch of 30, its passes have 30 rows and then 3.
  static std::vector<float> logits_of(Runner& runner) {
    Scheduler scheduler = scheduler_for(runner);
    return run_together(runner, scheduler, {random_sequence(33, 1)});
  }
};

TEST_F(CardPlacement, ExpertsGiveTheSameBitsOnTheCardOnTheCpuAndStreamed) {
  for (const char* family : {"glm-dsa", "qwen3moe", "gemma4"}) {
    const Checkpoint checkpoint(write(family));
    const EngineOptions whole = on_cards(options_for({family}, 2, 30), {0});
    LoneRunner reference(checkpoint, whole);
    const std::vector<float> expected = logits_of(reference);
    for (const kernels::Kernels* table : kernels::supported()) {
      const bool can_stream = std::string_view(table->name) != "portable";
      for (const auto& [streamed, budget] :
           {std::pair{size_t{20}, SIZE_MAX}, {1, 0}, {SIZE_MAX, SIZE_MAX}}) {
        EngineOptions options = whole;
        options.isa = table->name;
        options.gpu.cpu_expert_layers = SIZE_MAX;
        options.gpu.streamed_rows = streamed;
        options.weights_budget = budget;
        LoneRunner runner(checkpoint, options);
        EXPECT_EQ(runner.plan().streamed_rows, can_stream ? streamed : SIZE_MAX);
        EXPECT_EQ(runner.plan().weights.mapped_bytes != 0, budget == 0);
        if (!can_stream) continue;
        EXPECT_TRUE(logits_of(runner) == expected)
            << family << " " << table->name << " from " << streamed;
      }
    }
  }
}

TEST_F(CardPlacement, AnAdapterTakesEachRequestsScaleOnEveryCard) {
  expect_exact_scales("qwen3moe", on_cards(options_for({"qwen3moe"}, 2, 40), {1, 0}));
}

TEST_F(CardPlacement, LaterLayersMayStayOnTheCpu) {
  const Checkpoint checkpoint(write("qwen35"));
  std::vector<float> expected;
  for (const size_t batch : {512, 7}) {
    EngineOptions options = on_cards(options_for({"qwen35"}, 2, batch), {0});
    options.gpu.layers = 2;
    LoneRunner runner(checkpoint, options);
    ASSERT_EQ(runner.stages().size(), 2);
    EXPECT_EQ(runner.plan().layers.begin, 1);
    if (expected.empty()) expected = logits_of(runner);
    EXPECT_TRUE(logits_of(runner) == expected);
  }
}

TEST_F(CardPlacement, LayersThatShareACacheStayOnOneSide) {
  EngineOptions options = on_cards(options_for({"gemma4"}, 2, 512), {0});
  options.gpu.layers = 3;
  LoneRunner runner(Checkpoint(write("gemma4")), options);
  EXPECT_EQ(runner.plan().layers.begin, 1);
  EXPECT_EQ(logits_of(runner).size(), 33 * kRandomVocabulary);
}

// Without log-probabilities, only the likeliest logits come back.
TEST_F(CardPlacement, SamplingNeedsNoMoreThanTheLikeliestLogits) {
  LoneEngine engine(write("llama"), on_cards(options_for({"llama"}, 2, 512), {0}));
  Request request = seeded_request(random_tokens(5, 1), 10);
  request.sampling.temperature = 3;
  const std::vector<Token> expected = collect(engine.submit(request)).tokens;
  request.top_logprobs.reset();
  EXPECT_EQ(collect(engine.submit(request)).tokens, expected);
}

TEST_F(CardPlacement, ADraftModelOnTheCardGuessesItselfWithoutFail) {
  EngineOptions options = on_cards(options_for({"llama"}, 2, 512), {1, 0});
  options.draft_model = write("llama");
  options.drafting = Drafting::kAlways;
  options.draft_max = 4;
  LoneEngine engine(options.draft_model, options);
  Request request = seeded_request(random_tokens(20, 1), 16);
  request.sampling.no_repeat_ngram_size = 1;
  const Usage usage = collect(engine.submit(request)).finished.usage;
  EXPECT_EQ(usage.drafted_tokens, 12);
  EXPECT_EQ(usage.accepted_tokens, 12);
  EXPECT_GT(engine.plan().cards[0].guest_bytes, 0);
}

TEST_F(CardPlacement, SavedPrefixesComeBackOnOtherCardsButNotOnTheCpu) {
  const TempFolder saved;
  const std::filesystem::path model = write("qwen35");
  EngineOptions options = options_for({"qwen35"}, 2, 512);
  options.cache_folder = saved.path();
  Request request = seeded_request(random_tokens(140, 1), 3);
  const auto reply_with = [&](const EngineOptions& own) {
    LoneEngine engine(model, own);
    return collect(engine.submit(request));
  };
  const Reply first = reply_with(on_cards(options, {0, 1, 2}));
  const Reply second = reply_with(on_cards(options, {2, 0}));
  EXPECT_TRUE(second.scores == first.scores);
  EXPECT_GE(second.finished.usage.cached_tokens, 128);
  EXPECT_EQ(reply_with(options).finished.usage.cached_tokens, 0);
}

}  // namespace
}  // namespace lathe::test
