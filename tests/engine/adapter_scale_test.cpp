// Each request may scale the model's adapter.
#include <set>

#include "engine/adapter_scale_cases.h"

namespace lathe::test {
namespace {

TEST(AdapterScale, IsExactInEveryFamily) {
  std::set<std::string> families;
  for (const IdentityCase& setup : kIdentityCases) families.insert(setup.family);
  for (const std::string& family : families) {
    expect_exact_scales(family, IdentityFiles().options_for({family.c_str()}, 2, 40));
  }
}

TEST(AdapterScale, EachGetsAPassInTurnAndPromptsKeepToTheirPace) {
  const IdentityFiles files;
  LoneRunner runner(Checkpoint(files.write("llama")), files.options_for({"llama"}, 1, 100));
  Scheduler scheduler = scheduler_for(runner);
  std::vector sequences{random_sequence(1, 1), random_sequence(90, 2, 89),
                        random_sequence(90, 3, 89), random_sequence(1, 4)};
  const std::array scales{0.0F, 2.0F, -1.0F, 0.0F};
  for (size_t i = 0; i < sequences.size(); ++i) {
    sequences[i].adapter_scale = scales.at(i);
    scheduler.add(sequences[i]);
  }
  // Nothing is computed, so each stays as it is.
  std::vector<std::pair<float, size_t>> passes;
  for (size_t i = 0; i < 4; ++i) {
    const Pass pass = scheduler.schedule(/*most_prompt_rows=*/10).pass;
    passes.emplace_back(pass.adapter_scale, pass.rows.size());
  }
  EXPECT_EQ(passes, (decltype(passes){{2, 10}, {-1, 10}, {0, 2}, {2, 10}}));
}

TEST(AdapterScale, ScalesThatAreNoLongerCachedLeaveNothingBehind) {
  PrefixCache cache(/*pages=*/2, /*further=*/0, {}, {});
  const std::vector<Token> tokens = random_tokens(5, 1);
  for (size_t i = 0; i < 50; ++i) {
    Request request;
    request.adapter_scale = static_cast<float>(i);
    Lease lease = cache.claim({tokens, tokens.size(), {}, cache_owner(request)}).value().lease;
    cache.record(lease, 0, tokens);
    cache.release(lease);
  }
  EXPECT_EQ(cache.recorded_tokens_by_owner().size(), 3);
}

}  // namespace
}  // namespace lathe::test
