// A row's logits do not depend on its company. Every family is in `kIdentityCases`.
#include "engine/identity_cases.h"
#include "support/each_isa.h"

namespace lathe::test {
namespace {

constexpr size_t kIdentityLength = 2 * kernels::kSegmentPositions + 9;
static_assert(kIdentityLength > 2 * kPagePositions);

// These differ from other cases only above the kernels.
constexpr auto kRelatives = std::to_array<std::string_view>(
    {"qwen3", "gemma3", "ouro", "nanbeige", "iquestpltcoder", "smollm3", "mistral3", "qwen35moe",
     "qwen3next", "lfm2", "lfm2moe", "gemma4", "muse-glimmer", "deepseek32", "deepseek4"});

// Each is compared with the first.
constexpr std::array<std::pair<size_t, size_t>, 4> kThreadsAndBatches{
    {{1, 512}, {7, 512}, {2, 5}, {3, 1}}};

class Identity : public EachIsa, protected IdentityFiles {
 protected:
  // The relatives run only on this CPU's fastest set.
  std::vector<IdentityCase> cases() const {
    std::vector all(kIdentityCases.begin(), kIdentityCases.end());
    if (&table() == kernels::supported().front()) return all;
    std::erase_if(all, [](const IdentityCase& setup) {
      return !setup.adapted && std::count(kRelatives.begin(), kRelatives.end(), setup.family) != 0;
    });
    return all;
  }

  EngineOptions options(const IdentityCase& setup, size_t threads, size_t batch) const {
    EngineOptions options = options_for(setup, threads, batch);
    options.isa = GetParam();
    return options;
  }
};
LATHE_ON_EACH_ISA(Identity);

TEST_P(Identity, AcrossThreadsAndBatchSizes) {
  for (const IdentityCase& setup : cases()) {
    const char* family = setup.family;
    const Checkpoint checkpoint(write(family));
    std::vector<float> expected;
    for (const auto& [threads, batch] : kThreadsAndBatches) {
      LoneRunner runner(checkpoint, options(setup, threads, batch));
      Scheduler scheduler = scheduler_for(runner);
      const std::vector<float> logits =
          run_together(runner, scheduler, {random_sequence(kIdentityLength, 1)});
      if (expected.empty()) expected = logits;
      ASSERT_EQ(logits.size(), kIdentityLength * kRandomVocabulary);
      EXPECT_TRUE(logits == expected) << family << " -t " << threads << " -b " << batch;
    }
  }
}

TEST_P(Identity, AcrossCompanyAndCacheHits) {
  for (const IdentityCase& setup : cases()) {
    const char* family = setup.family;
    LoneRunner runner(Checkpoint(write(family)), options(setup, 2, 100));
    Scheduler scheduler = scheduler_for(runner);
    const std::vector<float> alone =
        run_together(runner, scheduler, {random_sequence(kIdentityLength, 1)});
    const auto alone_between = [&](size_t first, size_t end) {
      return std::vector(alone.begin() + first * kRandomVocabulary,
                         alone.begin() + end * kRandomVocabulary);
    };
    EXPECT_TRUE(run_together(runner, scheduler,
                             {random_sequence(33, 2), random_sequence(90, 3, 89),
                              random_sequence(200, 1)}) == alone_between(0, 200))
        << family;
    for (const size_t cached : {size_t{1}, kPagePositions, size_t{300}, kIdentityLength - 1}) {
      // Far enough to leave the page that was copied, and any window.
      const size_t end = std::min(cached + 80, kIdentityLength);
      EXPECT_TRUE(run_together(runner, scheduler, {random_sequence(end, 1, cached)}) ==
                  alone_between(cached, end))
          << family << " after " << cached;
    }
  }
}

TEST_P(Identity, WhereverTheWeightsLie) {
  for (const char* family : {"llama", "glm-dsa"}) {
    const Checkpoint checkpoint(write(family));
    std::vector<float> expected;
    for (const size_t budget : {SIZE_MAX, size_t{2'500'000}, size_t{0}}) {
      EngineOptions limited = options({family}, 2, budget == 0 ? 1 : 50);
      limited.weights_budget = budget;
      LoneRunner runner(checkpoint, limited);
      Scheduler scheduler = scheduler_for(runner);
      const std::vector<float> logits = run_together(runner, scheduler, {random_sequence(53, 1)});
      if (expected.empty()) expected = logits;
      EXPECT_TRUE(logits == expected) << family << " within " << budget;
      if (budget == 0) {
        EXPECT_GT(runner.plan().weights.mapped_bytes, runner.plan().weights.resident_bytes);
      }
    }
  }
}

TEST_P(Identity, WhicheverFormCodebooksHave) {
  const Checkpoint checkpoint(write("glm-dsa"));
  const auto logits_with = [&](Codebooks form) {
    EngineOptions chosen = options({"glm-dsa"}, 2, 50);
    chosen.codebooks = form;
    LoneRunner runner(checkpoint, chosen);
    EXPECT_EQ(runner.plan().weights.expanded_tensors.empty(), form == Codebooks::kCompact);
    Scheduler scheduler = scheduler_for(runner);
    return run_together(runner, scheduler, {random_sequence(53, 1)});
  };
  EXPECT_TRUE(logits_with(Codebooks::kCompact) == logits_with(Codebooks::kExpanded));
}

// The context holds all the prompts but not all the replies, so some are suspended and resumed.
TEST_P(Identity, OfConcurrentRepliesThatCompeteForPages) {
  for (const IdentityCase& setup : cases()) {
    const char* family = setup.family;
    const std::filesystem::path model = write(family);
    std::vector<Request> requests;
    for (const size_t length : {5, 20, 60, 61}) {
      requests.push_back(seeded_request(random_tokens(length, length / 50), 130));
    }
    EngineOptions crowded = options(setup, 3, 32);
    crowded.context_size = 256;
    crowded.parallel = 4;
    crowded.drafting = Drafting::kAuto;
    LoneEngine shared(model, crowded);
    std::vector<Generation> running;
    running.reserve(requests.size());
    for (const Request& request : requests) running.push_back(shared.submit(request));

    LoneEngine solitary(model, options(setup, 1, 512));
    for (size_t i = 0; i < requests.size(); ++i) {
      requests[i].reuse_prefix = false;
      const Reply expected = collect(solitary.submit(requests[i]));
      ASSERT_EQ(expected.scores.size(), 130);
      EXPECT_TRUE(collect(std::move(running[i])).scores == expected.scores) << family << " " << i;
    }
  }
}

}  // namespace
}  // namespace lathe::test
