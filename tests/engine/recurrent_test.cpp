// A recurrent model's snapshots, in the plan, in memory that runs short, and on disk.
#include <fstream>

#include "engine/plan/plan.h"
#include "engine/replies.h"
#include "engine/saved/page_file.h"
#include "models/registry.h"

namespace lathe::test {
namespace {

class Recurrent : public testing::Test {
 protected:
  Recurrent() {
    options.threads = 1;
    options.context_size = 512;
  }

  // In a process of its own, as it were. Returns how much was restored, and checks the reply.
  size_t restored(const std::vector<Token>& tokens) {
    options.cache_folder = folder.path();
    LoneEngine engine(model, options);
    Request request = seeded_request(tokens, 4);
    request.boundaries = {100};
    const Reply reply = collect(engine.submit(request));
    request.reuse_prefix = false;
    EXPECT_TRUE(reply.scores == collect(engine.submit(request)).scores);
    return reply.finished.usage.cached_tokens;
  }

  std::vector<std::filesystem::path> files(const char* extension, size_t positions) const {
    std::vector<std::filesystem::path> found;
    for (const auto& file : std::filesystem::directory_iterator(folder.path() / "lathe-prefixes")) {
      if (file.path().extension() != extension) continue;
      if (positions == 0 || saved::PageFile(file).inputs().tokens.size() == positions)
        found.push_back(file);
    }
    return found;
  }

  TempFolder folder;
  std::filesystem::path model = data_path("oracles/qwen35");
  EngineOptions options;
  std::vector<Token> prompt = random_tokens(300, 1);
};

TEST(SnapshotFile, OfVersionTwoAlwaysOpens) {
  const saved::PageFile file(data_path("prefixes/v2.state"));
  EXPECT_TRUE(file.inputs() == saved::PageInputs({std::string(64, 'a'), {7, 300}, {}, true}));
  std::string state(file.state_bytes(), '\0');
  file.read_state(std::as_writable_bytes(std::span(state)));
  EXPECT_EQ(state, "recurrent state");
}

TEST_F(Recurrent, SnapshotsSurviveARestart) {
  for (const std::string family : {"qwen35", "qwen3-next", "qwen4-moe", "glm5-next", "lfm2"}) {
    SCOPED_TRACE(family);
    model = data_path("oracles/" + family);
    EXPECT_EQ(restored(prompt), 0);
    EXPECT_EQ(restored(prompt), 299);
    prompt[110] ^= 1;
    EXPECT_EQ(restored(prompt), 100);
  }
}

TEST_F(Recurrent, ADamagedSnapshotOrALostPageLeavesTheSnapshotsBeforeIt) {
  restored(prompt);
  std::fstream(files(".state", 299 % kPagePositions).at(0), std::ios::in | std::ios::out)
          .seekp(-100, std::ios::end)
      << "damage";
  EXPECT_EQ(restored(prompt), 256);
  EXPECT_EQ(restored(prompt), 299);
  std::filesystem::remove(files(".page", 303 % kPagePositions).at(0));
  EXPECT_EQ(restored(prompt), 256);
  for (const auto& file : files(".state", 0)) std::filesystem::remove(file);
  EXPECT_EQ(restored(prompt), 0);
}

TEST_F(Recurrent, ASmallFolderKeepsTheSnapshotsThatMatterMost) {
  const LoneRunner runner(Checkpoint(model), options);
  const size_t page = runner.page_bytes(1);
  options.cache_folder_bytes = std::max(5 * page + 3 * runner.state_bytes(), 10 * page) + 9000;
  for (const uint32_t seed : {2, 3}) restored(random_tokens(300, seed));
  restored(prompt);
  EXPECT_EQ(restored(prompt), 299);
  size_t bytes = 0;
  for (const char* extension : {".page", ".state"}) {
    for (const auto& file : files(extension, 0)) bytes += std::filesystem::file_size(file);
  }
  EXPECT_LE(bytes, options.cache_folder_bytes);
}

TEST_F(Recurrent, ThePlanKeepsSnapshotsAndPagesWithinTheBudget) {
  const Checkpoint checkpoint(model);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  for (const size_t budget : {0, 100'000, 5'000'000}) {
    options.cache_bytes = budget;
    const Plan plan = make_plan(*architecture, options, size_t{1} << 30);
    const size_t slot = plan.cache.slot_bytes();
    EXPECT_LE(plan.snapshots * slot + plan.further_pages * plan.cache.loop_bytes(), budget);
    EXPECT_GT((plan.snapshots + 1) * slot, budget / 2);
    EXPECT_EQ(plan.cache_bytes(64), 2 * slot + plan.cache.loop_bytes());
  }
  // Its first layer has a state, and no pages.
  options.context_size = 0;
  EXPECT_EQ(make_plan(*architecture, options, size_t{1} << 30, 0, {0, 1}).context_size,
            architecture->dimensions().trained_context);
}

TEST_F(Recurrent, AStateThatDoesNotFitFailsOnlyItsOwnRequestAndSnapshotsGiveWay) {
  const Request request = seeded_request(prompt, 20);
  const Reply expected = collect(LoneEngine(model, options).submit(request));
  std::atomic<size_t> room = 0;
  options.available_memory = [&] { return room.load(); };
  LoneEngine engine(model, options);
  const Plan& plan = engine.plan();
  room = plan.memory_margin() + plan.cache.slot_bytes() / 2;
  EXPECT_THAT(error_of([&] { collect(engine.submit(request)); }),
              testing::HasSubstr("two recurrent states"));
  // Each pass may take one more slot, and so none of its snapshots.
  const size_t page = plan.cache.loop_bytes() + kPagePositions * plan.draft.cache_bytes_per_token;
  room = plan.memory_margin() + plan.cache.slot_bytes() + 5 * page;
  EXPECT_TRUE(collect(engine.submit(request)).scores == expected.scores);
}

TEST_F(Recurrent, ABrokenOffPassLeavesTheOthersStatesRight) {
  options.context_size = 4096;
  options.cancelled_pass_grace = {};
  options.drafting = Drafting::kAlways;
  const Request request = seeded_request(random_tokens(20, 2), 200);
  const Reply expected = collect(LoneEngine(model, options).submit(request));
  LoneEngine engine(model, options);
  Generation kept = engine.submit(request);
  std::vector<TokenScore> scores;
  for (uint32_t round = 0; scores.size() < expected.scores.size(); ++round) {
    const Generation cancelled = engine.submit(seeded_request(random_tokens(900, round), 1));
    scores.push_back(*std::get<Generated>(*kept.next(std::chrono::minutes(5))).score);
  }
  EXPECT_TRUE(scores == expected.scores);
}

}  // namespace
}  // namespace lathe::test
