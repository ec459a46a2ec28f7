#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <nlohmann/json.hpp>

#include "engine/plan/plan.h"
#include "engine/token_vision.h"
#include "models/declare/gemma4_layers.h"
#include "models/registry.h"

namespace lathe::test {
namespace {

size_t further_pages(Plan plan, std::optional<size_t> cache_bytes) {
  plan_further_room(plan, cache_bytes);
  return plan.further_pages;
}

class Limits : public testing::Test {
 protected:
  Limits() { options.threads = 1; }

  static size_t cached_tokens(Engine& engine, size_t length, uint32_t seed) {
    return collect(engine.submit(seeded_request(random_tokens(length, seed), 1)))
        .finished.usage.cached_tokens;
  }

  const std::filesystem::path model = data_path("oracles/llama/model.gguf");
  EngineOptions options;
};

TEST_F(Limits, AFullQueueRefusesUntilARequestEnds) {
  options.context_size = 1 << 20;
  options.parallel = 1;
  options.queue_limit = 1;
  LoneEngine engine(model, options);
  Generation running = engine.submit(seeded_request({1}, 1 << 20));
  ASSERT_TRUE(running.next(std::chrono::minutes(1)));
  Generation waiting = engine.submit(seeded_request({2, 3}, 4));
  EXPECT_THROW(engine.submit(seeded_request({4}, 1)), QueueFull);
  EXPECT_EQ(engine.load().running, 1);
  EXPECT_EQ(engine.load().waiting, 1);
  running.cancel();
  collect(std::move(waiting));
  const EngineLoad load = engine.load();
  EXPECT_EQ(load.running + load.waiting, 0);
  EXPECT_EQ(load.totals.usage().prompt_tokens, 3);
  EXPECT_EQ(load.cached_tokens, 3 + load.totals.usage().generated_tokens - 2);
  EXPECT_NO_THROW(engine.submit(seeded_request({4}, 1)));
}

TEST_F(Limits, ConversationsThatEachFillTheContextStayCachedWithinTheBudget) {
  options.context_size = 128;
  options.parallel = 1;
  for (const bool has_budget : {true, false}) {
    if (!has_budget) options.cache_bytes = 0;
    LoneEngine engine(model, options);
    for (const uint32_t seed : {1, 2, 3}) cached_tokens(engine, 120, seed);
    EXPECT_EQ(cached_tokens(engine, 120, 1), has_budget ? 119 : 0);
  }
}

TEST_F(Limits, TheBudgetGivesWayToMemory) {
  const Checkpoint checkpoint(model);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  options.context_size = 1024;
  const Plan roomy = make_plan(*architecture, options, size_t{1} << 30);
  const size_t page_bytes = roomy.cache_bytes_per_token * kPagePositions;
  EXPECT_EQ(further_pages(roomy, 3 * page_bytes + 1), 3);
  EXPECT_EQ(further_pages(roomy, SIZE_MAX), (size_t{1} << 30) / page_bytes);
  const Plan tight = make_plan(*architecture, options, roomy.weights.resident_bytes);
  EXPECT_EQ(tight.further_pages, 0);

  options.weights_budget = 0;
  Plan mapped = make_plan(*architecture, options, size_t{1} << 30);
  EXPECT_EQ(mapped.pages(), roomy.pages());
  mapped.weights.mapped_bytes = mapped.spare_bytes() - 8 * page_bytes;
  EXPECT_EQ(further_pages(mapped, std::nullopt), 2);
  mapped.weights.mapped_bytes = 2 * mapped.available_bytes;
  EXPECT_EQ(further_pages(mapped, std::nullopt), 0);
}

TEST_F(Limits, TheProjectorTakesItsMemoryFirst) {
  const Checkpoint checkpoint(model);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  constexpr size_t kProjector = size_t{1} << 30;
  const size_t weights = make_plan(*architecture, options, kProjector).weights.resident_bytes;
  for (const size_t rest : {weights / 2, weights + (1 << 20), weights + (16 << 20)}) {
    const Plan alone = make_plan(*architecture, options, rest);
    const Plan seeing = make_plan(*architecture, options, kProjector + rest, kProjector);
    EXPECT_EQ(seeing.weights.mapped_bytes, alone.weights.mapped_bytes);
    EXPECT_EQ(seeing.spare_bytes(), alone.spare_bytes());
    EXPECT_EQ(seeing.pages(), alone.pages());
  }
  options.projector = data_path("oracles/glm5v/mmproj-glm5v.gguf");
  EXPECT_GT(LoneEngine(data_path("oracles/glm5v"), options).plan().projector_bytes, 0);
}

// A page that was never written, or was given back, reads as zeros. Pages are numbered from 0.
size_t resident_bytes(Runner& runner) {
  const std::vector<std::byte> zeros(runner.page_bytes(1));
  size_t bytes = 0;
  for (PageId page = 0; page < 64; ++page) {
    runner.request_page({page}, 1);
    bytes += std::memcmp(runner.take_page(true)->data(), zeros.data(), zeros.size()) == 0
                 ? 0
                 : zeros.size();
  }
  return bytes;
}

// The machine has room for five pages, and knows what the cache has really taken.
TEST_F(Limits, RunningOutOfMemoryEndsOnlyARequestThatCannotFitAlone) {
  options.context_size = 524288;
  options.batch_size = 64;
  const Checkpoint checkpoint(model);
  const Tokenizer tokenizer(checkpoint);
  std::optional<LoneRunner> runner;
  const auto room = [&] { return 5 * runner->page_bytes(1); };
  options.available_memory = [&] {
    return runner->plan().memory_margin() + room() - std::min(room(), resident_bytes(*runner));
  };
  runner.emplace(checkpoint, options);
  Drafter drafter(runner->resources, *runner, options);
  Worker worker(*runner, drafter, tokenizer, nullptr, nullptr, options);
  EXPECT_EQ(resident_bytes(*runner), 0);

  const Request modest = seeded_request(random_tokens(20, 1), 150);
  const Reply alone = collect(submit_one(worker, modest));
  Generation greedy = submit_one(worker, seeded_request(random_tokens(2000, 2), 1));
  Generation beside = submit_one(worker, modest);
  EXPECT_THAT(error_of([&] { collect(std::move(greedy)); }),
              testing::HasSubstr("memory ran out after"));
  EXPECT_TRUE(collect(std::move(beside)).scores == alone.scores);
  EXPECT_EQ(collect(submit_one(worker, seeded_request(random_tokens(250, 3), 2))).tokens.size(), 2);

  // Each fits, but no two do.
  std::vector<Request> crowd;
  for (const uint32_t seed : {4, 5, 6})
    crowd.push_back(seeded_request(random_tokens(100, seed), 150));
  std::vector<Generation> together = worker.submit(std::vector(crowd));
  std::vector<Reply> replies;
  replies.reserve(together.size());
  for (Generation& generation : together) replies.push_back(collect(std::move(generation)));
  for (size_t i = 0; i < crowd.size(); ++i) {
    EXPECT_TRUE(replies[i].scores == collect(submit_one(worker, crowd[i])).scores);
  }
  EXPECT_LE(resident_bytes(*runner), room() + runner->page_bytes(1));
}

TEST_F(Limits, WindowedLayersOfGemma27bTakeLittleOfALongContext) {
  Plan plan;
  plan.cache = CacheLayout({0, 1024});
  for (size_t layer = 1; layer <= 62; ++layer) {
    plan.cache.add(StreamShape{cached_bytes(CacheType::kF16, 128) * 16 * 2,
                               layer % 6 == 0 ? 0 : size_t{1024}});
  }
  plan.context_size = 131072;
  plan.batch_size = 512;
  plan.parallel = 1;
  EXPECT_GT(plan.cache.loop_bytes() / kPagePositions * plan.context_size, 66e9);
  EXPECT_LT(plan.cache_bytes(plan.context_size), 12e9);
  const std::vector<size_t> pages = plan.pages();
  EXPECT_EQ(pages[0] * plan.cache.loop_bytes(0) + pages[1] * plan.cache.loop_bytes(1),
            plan.cache_bytes(plan.context_size));
  EXPECT_EQ(plan.tokens_within(plan.cache_bytes(plan.context_size)), plan.context_size);
}

// Its windows must also hold the rows of a pass, so the batch size counts.
TEST_F(Limits, TheCacheOfGemma31bTakesAbout12GbAtALongContext) {
  Plan plan;
  plan.cache = CacheLayout({0, 1024});
  const Checkpoint checkpoint = Checkpoint::of_config("31b",
                                                      parse_json(R"({
      "model_type": "gemma4_text", "hidden_size": 5376, "num_hidden_layers": 60,
      "intermediate_size": 21504, "num_attention_heads": 32, "num_key_value_heads": 16,
      "head_dim": 256, "global_head_dim": 512, "num_global_key_value_heads": 4,
      "attention_k_eq_v": true, "sliding_window": 1024, "rms_norm_eps": 1e-6,
      "rope_parameters": {"full_attention": {"rope_type": "proportional"}}})",
                                                                 "the config"),
                                                      {});
  Declaration declaration(checkpoint);
  for (const gemma4::LayerSettings& layer : gemma4::read_layers(declaration)) {
    for (const StreamShape& shape : layer.attention.streams({})) plan.cache.add(shape);
  }
  plan.batch_size = 512;
  EXPECT_LT(plan.cache_bytes(131072), 12.11e9);
  plan.batch_size = 384;
  EXPECT_LT(plan.cache_bytes(131072), 12e9);
}

TEST_F(Limits, TwoEnginesShareTheirThreadsAndTheirAccountOfMemory) {
  options.threads = 2;
  const Request request = seeded_request(random_tokens(100, 1), 40);
  const std::filesystem::path other = data_path("oracles/gemma3");
  Resources resources;
  Engine first(resources, model, options);
  Engine second(resources, other, options);
  Generation one = first.submit(request);
  Generation two = second.submit(request);
  EXPECT_TRUE(collect(std::move(one)).scores ==
              collect(LoneEngine(model, options).submit(request)).scores);
  EXPECT_TRUE(collect(std::move(two)).scores ==
              collect(LoneEngine(other, options).submit(request)).scores);

  const Resources::Promise all(resources, SIZE_MAX / 2);
  EXPECT_THAT(error_of([&] { Engine(resources, model, options).load(); }),
              testing::HasSubstr("of memory is free"));
}

TEST_F(Limits, AnExceptionFailsOnlyTheRequestThatCausesItAlone) {
  options.batch_size = 64;
  options.parallel = 2;
  const auto request_of = [](uint32_t seed) {
    return seeded_request(random_tokens(20, seed), 200);
  };
  const std::vector<Request> requests{request_of(1), request_of(2), request_of(3)};
  LoneEngine sound(model, options);

  // It is asked for each new page: first by two requests, and then by the oldest of them alone.
  size_t calls = 0;
  options.available_memory = [&] {
    if (++calls == 2 || calls == 3) fail("it broke");
    return SIZE_MAX;
  };
  LoneEngine engine(model, options);
  std::vector<Generation> generations = engine.submit(requests);
  EXPECT_EQ(error_of([&] { collect(std::move(generations[0])); }), "it broke");
  for (const size_t i : {1, 2}) {
    EXPECT_TRUE(collect(std::move(generations[i])).scores ==
                collect(sound.submit(requests[i])).scores);
  }
}

TEST_F(Limits, ACancelledPassIsBrokenOffAndEarlierOnesAreKept) {
  std::promise<Generation*> submitted;
  size_t passes = 0;
  options.batch_size = 64;
  options.cancelled_pass_grace = {};
  options.available_memory = [&] {
    if (++passes == 3) submitted.get_future().get()->cancel();
    return SIZE_MAX;
  };
  LoneEngine engine(model, options);
  Request request = seeded_request(random_tokens(250, 1), 3);
  Generation cancelled = engine.submit(request);
  submitted.set_value(&cancelled);
  const std::optional<Event> event = cancelled.next(std::chrono::minutes(1));
  EXPECT_TRUE(event && std::get<Finished>(*event).reason == FinishReason::kCancelled);

  const Reply retry = collect(engine.submit(request));
  EXPECT_EQ(retry.finished.usage.cached_tokens, 128);
  request.reuse_prefix = false;
  EXPECT_TRUE(retry.scores == collect(engine.submit(request)).scores);
}

}  // namespace
}  // namespace lathe::test
