// Whatever the ranks do gives the bits of one process.

#include "cluster/local_job.h"
#include "engine/run/feeder.h"
#include "engine/token_vision.h"

namespace lathe::test {
namespace {

struct SpreadCase {
  const char* model;  // a family, or a path among the oracles
  std::vector<size_t> split = {1, 1};
  std::function<void(EngineOptions&)> adjust = [](EngineOptions& /*options*/) {};
};

void PrintTo(const SpreadCase& setup, std::ostream* out) { *out << setup.model; }

EngineOptions small_options() {
  EngineOptions options;
  options.threads = 1;
  options.context_size = 512;
  return options;
}

// Prompts that share a start, of several chunks, with replies that outgrow the context together.
std::vector<Request> mixed_requests(size_t layers) {
  std::vector<Request> requests;
  for (const size_t length : {100, 3, 60, 61}) {
    requests.push_back(seeded_request(random_tokens(length, length / 50 % 2), 40));
  }
  requests[2].score_prompt = true;
  for (size_t layer = 0; layer <= layers; ++layer) {
    requests.push_back(seeded_request(random_tokens(40, layer), 0));
    requests.back().state_query = StateQuery{StateQuery::Pooling::kNone, layer};
  }
  return requests;
}

void expect_same(const Reply& reply, const Reply& expected) {
  ASSERT_FALSE(expected.scores.empty() && expected.vectors.empty());
  EXPECT_TRUE(reply.scores == expected.scores);
  EXPECT_TRUE(reply.prompt_scores == expected.prompt_scores);
  EXPECT_TRUE(reply.vectors == expected.vectors);
  EXPECT_EQ(reply.finished.usage.loops, expected.finished.usage.loops);
}

class Spread : public testing::TestWithParam<SpreadCase> {};

TEST_P(Spread, AnswersAsOneProcess) {
  const TempFolder folder;
  const SpreadCase& setup = GetParam();
  const std::string name = setup.model;
  const std::filesystem::path model = name.starts_with("oracles/")
                                          ? data_path(name)
                                          : random_model(name).write(folder.path() / "model.gguf");
  EngineOptions options = small_options();
  setup.adjust(options);
  if (!options.lora.empty()) {
    options.lora = random_adapter(random_model(name)).write(folder.path() / "lora.gguf");
  }
  options.drafting = Drafting::kOff;
  LoneEngine alone(model, options);
  const std::vector<Request> requests = mixed_requests(alone.dimensions().layers);
  std::vector<Reply> expected;
  expected.reserve(requests.size());
  for (const Request& request : requests) expected.push_back(collect(alone.submit(request)));

  options.drafting = Drafting::kAlways;
  options.layer_split = setup.split;
  options.context_size = 192;
  options.parallel = 3;
  LocalJob job(setup.split.size(), model, options);
  EXPECT_EQ(job.run([&](const EngineOptions& leading) {
    LoneEngine engine(model, leading);
    EXPECT_EQ(engine.plan().layers.end, setup.split[0]);
    std::vector<Generation> running;
    running.reserve(requests.size());
    for (const Request& request : requests) running.push_back(engine.submit(request));
    for (size_t i = 0; i < requests.size(); ++i) {
      SCOPED_TRACE(i);
      expect_same(collect(std::move(running[i])), expected[i]);
    }
    collect(engine.submit(seeded_request(requests[0].prompt, 9)));
    const Reply again = collect(engine.submit(requests[0]));
    expect_same(again, expected[0]);
    EXPECT_EQ(again.finished.usage.cached_tokens, 99);
  }),
            "");
}

void use_int8_cache(EngineOptions& options) {
  options.cache_types = {CacheType::kQ8_0, CacheType::kQ8_0};
}

void skip_after_exit(EngineOptions& options) {
  options.exit_threshold = 0.6F;
  options.exit_skip = true;
}

// The oracle of glm-dsa picks 24 positions in layers 0 and 2, for layers 1 and 3 too.
INSTANTIATE_TEST_SUITE_P(
    Families, Spread,
    testing::Values(
        SpreadCase{"llama", {1, 1}, [](EngineOptions& options) { options.lora = "random"; }},
        SpreadCase{"qwen2", {1, 1}, use_int8_cache}, SpreadCase{"oracles/qwen3"},
        SpreadCase{"oracles/smollm3", {3, 2}}, SpreadCase{"oracles/mistral3", {1, 2}},
        SpreadCase{"oracles/bitnet"}, SpreadCase{"gemma3"}, SpreadCase{"ouro"},
        SpreadCase{"ouro", {1, 1}, skip_after_exit}, SpreadCase{"nanbeige"},
        SpreadCase{"oracles/keystone-plt"}, SpreadCase{"oracles/loopcoder-v2"},
        SpreadCase{"oracles/glm-dsa", {1, 1, 1, 1}},
        SpreadCase{"oracles/glm-dsa/split/model-00001-of-00009.gguf",
                   {1, 2, 1},
                   [](EngineOptions& options) { options.weights_budget = 0; }},
        SpreadCase{"oracles/deepseek-v3", {1, 2}}, SpreadCase{"oracles/deepseek-v32"},
        SpreadCase{"oracles/deepseek-v4", {1, 1, 1}}, SpreadCase{"oracles/gpt-oss-mxfp4"},
        SpreadCase{"oracles/glm-flash", {2, 1}}, SpreadCase{"oracles/qwen3-moe", {1, 1, 1}},
        SpreadCase{"qwen35", {1, 1, 1}}, SpreadCase{"oracles/qwen35-moe", {2, 2}},
        SpreadCase{"oracles/qwen3-next", {3, 1}}, SpreadCase{"oracles/qwen4", {1, 1, 1}},
        SpreadCase{"oracles/qwen4-moe", {1, 3}}, SpreadCase{"oracles/glm5-next", {2, 1, 3}},
        SpreadCase{"lfm2", {1, 1, 1}}, SpreadCase{"oracles/gemma4", {1, 1, 5}},
        SpreadCase{"oracles/gemma4-moe", {1, 3}}, SpreadCase{"oracles/muse-glimmer", {2, 3}},
        SpreadCase{"lfm2moe", {2, 1}}, SpreadCase{"oracles/inkling", {1, 1, 5}}));

std::vector<std::vector<float>> all_logits(Runner& runner, const std::vector<Token>& tokens) {
  std::vector<std::vector<float>> all(tokens.size());
  Feeder(runner).feed(tokens, tokens.size(), [&](size_t index, std::span<const float> logits) {
    all[index].assign(logits.begin(), logits.end());
  });
  return all;
}

TEST(SpreadRunner, FeedsChunksToTheSameLogits) {
  const std::vector<Token> tokens = random_tokens(300, 1);
  for (const char* name : {"oracles/glm-dsa", "oracles/ouro", "oracles/loopcoder-v2"}) {
    const Checkpoint checkpoint(data_path(name));
    LoneRunner alone(checkpoint, small_options());
    LocalJob job(2, data_path(name), small_options());
    EXPECT_EQ(job.run([&](const EngineOptions& leading) {
      LoneRunner runner(checkpoint, leading);
      EXPECT_LT(runner.plan().pipeline.chunk_rows(tokens.size()), tokens.size() / 2);
      EXPECT_TRUE(all_logits(runner, tokens) == all_logits(alone, tokens)) << name;
    }),
              "");
  }
}

// The figures of docs/cluster.md.
TEST(SpreadRunner, SendsARowItsPicksAndLittleElse) {
  const std::filesystem::path model = data_path("oracles/glm-dsa");
  EngineOptions options = small_options();
  options.layer_split = {1, 3};
  LocalJob job(2, model, options);
  job.run([&](const EngineOptions& leading) {
    LoneRunner runner(Checkpoint(model), leading);
    const size_t row_bytes = runner.dimensions().width * sizeof(float);
    Feeder feeder(runner);
    const auto bytes_for = [&](size_t count) {
      const size_t out = job.network.data_bytes_from(0);
      const size_t back = job.network.data_bytes_from(1);
      feeder.feed(random_tokens(count, 1), 1);
      return std::pair(job.network.data_bytes_from(0) - out, job.network.data_bytes_from(1) - back);
    };
    const std::pair one = bytes_for(1);
    EXPECT_EQ(one, std::pair(row_bytes + 112, row_bytes + 36));
    EXPECT_EQ(bytes_for(23), std::pair(one.first + 22 * (row_bytes + 28), one.second));
    EXPECT_EQ(bytes_for(1), std::pair(one.first + 25 * sizeof(uint32_t), one.second));
  });
}

TEST(SpreadEngine, SeesImagesAsTheirText) {
  const TempFolder folder;
  const std::filesystem::path model = random_model("keystone_plt").write(folder.path() / "model");
  EngineOptions options = small_options();
  options.batch_size = 5;
  LocalJob job(2, model, options);
  EXPECT_EQ(job.run([&](const EngineOptions& leading) {
    SeeingEngine engine(model, leading);
    EXPECT_EQ(engine.ask("first [a long picture] and then [another] one").encoded_images, 2);
    EXPECT_EQ(engine.ask("first [a long picture] again").cached_tokens, 24);
  }),
            "");
}

TEST(SpreadEngine, SavesAndRestoresTheFilesOfOneProcess) {
  // A recurrent model goes on from its snapshot before the earlier prompt's last token.
  const std::vector<std::tuple<const char*, size_t, size_t>> cases{
      {"oracles/ouro", 2, 400}, {"oracles/glm-dsa", 3, 400}, {"oracles/qwen4-moe", 3, 399}};
  for (const auto& [name, ranks, expected] : cases) {
    const TempFolder folder;
    const std::filesystem::path model = data_path(name);
    EngineOptions options = small_options();
    options.context_size = 1024;
    options.cache_folder = folder.path();
    const auto restored = [&](const EngineOptions& chosen, size_t length) {
      LoneEngine engine(model, chosen);
      Request request = seeded_request(random_tokens(length, 1), 4);
      const Reply reply = collect(engine.submit(request));
      request.reuse_prefix = false;
      expect_same(reply, collect(engine.submit(request)));
      return reply.finished.usage.cached_tokens;
    };
    EXPECT_EQ(restored(options, 400), 0);
    LocalJob job(ranks, model, options);
    size_t over_ranks = 0;
    EXPECT_EQ(job.run([&](const EngineOptions& leading) { over_ranks = restored(leading, 1000); }),
              "");
    EXPECT_EQ(over_ranks, expected);
    EXPECT_EQ(restored(options, 1000), 999);
  }
}

TEST(SpreadEngine, ChecksADraftModelsGuesses) {
  const std::filesystem::path model = data_path("oracles/glm-dsa/model.gguf");
  const std::vector<Request> requests{seeded_request(random_tokens(90, 1), 60),
                                      seeded_request(random_tokens(5, 2), 60)};
  EngineOptions options = small_options();
  options.drafting = Drafting::kOff;
  LoneEngine alone(model, options);
  options.drafting = Drafting::kAlways;
  options.draft_max = 5;
  for (const std::filesystem::path& guesser : {model, data_path("oracles/llama/model.gguf")}) {
    options.draft_model = guesser;
    LocalJob job(3, model, options);
    EXPECT_EQ(job.run([&](const EngineOptions& leading) {
      LoneEngine engine(model, leading);
      Generation beside = engine.submit(requests[1]);
      const Reply reply = collect(engine.submit(requests[0]));
      expect_same(reply, collect(alone.submit(requests[0])));
      expect_same(collect(std::move(beside)), collect(alone.submit(requests[1])));
      const Usage& usage = reply.finished.usage;
      EXPECT_GT(usage.drafted_tokens, 30);
      EXPECT_EQ(usage.accepted_tokens > usage.drafted_tokens / 2, guesser == model);
    }),
              "");
  }
}

TEST(SpreadEngine, KeepsTheWorkOfACancelledPrompt) {
  const std::filesystem::path model = data_path("oracles/ouro");
  EngineOptions options = small_options();
  options.batch_size = 8;
  LocalJob job(2, model, options);
  EXPECT_EQ(job.run([&](const EngineOptions& leading) {
    LoneEngine engine(model, leading);
    Request request = seeded_request(random_tokens(400, 1), 100);
    Generation cancelled = engine.submit(request);
    while (engine.load().cached_tokens == 0) std::this_thread::yield();
    cancelled.cancel();
    collect(std::move(cancelled));
    request.max_tokens = 3;
    const Reply retry = collect(engine.submit(request));
    EXPECT_GT(retry.finished.usage.cached_tokens, 0);
    request.reuse_prefix = false;
    expect_same(retry, collect(engine.submit(request)));
  }),
            "");
}

}  // namespace
}  // namespace lathe::test
