// Drafts from the context and from a draft model change nothing but the number of passes.
#include "engine/token_vision.h"
#include "models/registry.h"
#include "text/grammar/grammar.h"

namespace lathe::test {
namespace {

Usage expect_same_reply(Generation generation, const Reply& expected) {
  const Reply reply = collect(std::move(generation));
  EXPECT_EQ(reply.tokens, expected.tokens);
  EXPECT_TRUE(reply.scores == expected.scores);
  EXPECT_TRUE(reply.prompt_scores == expected.prompt_scores);
  EXPECT_EQ(reply.text, expected.text);
  EXPECT_EQ(reply.finished.reason, expected.finished.reason);
  EXPECT_EQ(reply.finished.usage.loops, expected.finished.usage.loops);
  EXPECT_EQ(expected.finished.usage.drafted_tokens, 0);
  return reply.finished.usage;
}

void expect_hits_and_misses(const Usage& usage, size_t least) {
  EXPECT_GE(usage.accepted_tokens, least);
  EXPECT_GE(usage.drafted_tokens - usage.accepted_tokens, least);
}

// The reply keeps to three letters, so it repeats itself, but not reliably.
Request request_for_letters(const Tokenizer& tokenizer, size_t prompt_tokens, size_t max_tokens) {
  Request request = seeded_request(random_tokens(prompt_tokens, prompt_tokens), max_tokens);
  request.sampling.temperature = 20;
  request.sampling.top_k = 3;
  request.sampling.top_p = 1;
  request.sampling.min_p = 0;
  for (const char* letter : {"a", "b", "c"}) {
    const Token token = tokenizer.encode(letter, Tokenizer::Specials::kAsText).back();
    request.sampling.logit_bias.emplace_back(token, 1000);
  }
  return request;
}

std::vector<Request> requests_of_every_kind(const Tokenizer& tokenizer) {
  std::vector<Request> requests;
  requests.push_back(request_for_letters(tokenizer, 58, 1000));  // fills the context
  requests.push_back(request_for_letters(tokenizer, 60, 20));
  requests.back().sampling.temperature = 0;
  requests.back().sampling.frequency_penalty = 2;
  requests.back().sampling.repeat_penalty = 1.01F;
  requests.push_back(request_for_letters(tokenizer, 61, 30));
  requests.back().stop = {"abca", "cbb", "aaa"};
  requests.push_back(request_for_letters(tokenizer, 3, 20));
  requests.back().score_prompt = true;
  requests.back().sampling.no_repeat_ngram_size = 4;
  requests.push_back(seeded_request(random_tokens(9, 1), 30));
  const Pattern word = Pattern::choice({Pattern::literal("abc "), Pattern::literal("abd ")});
  requests.back().grammar =
      std::make_shared<Grammar>(Pattern::sequence({word, word, word, word}), tokenizer);
  requests.push_back(request_for_letters(tokenizer, 5, 20));
  requests.back().top_logprobs.reset();
  return requests;
}

class Drafts : public testing::Test {
 protected:
  std::filesystem::path write(const std::string& family) const {
    return random_model(family).write(folder.path() / (family + ".gguf"));
  }

  static EngineOptions with(Drafting drafting, const std::filesystem::path& draft_model = {}) {
    EngineOptions options;
    options.threads = 2;
    options.context_size = 96;
    options.drafting = drafting;
    options.draft_model = draft_model;
    options.draft_max = 4;
    return options;
  }

  TempFolder folder;
};

TEST_F(Drafts, FromAPredictionHeadGiveThePlainReply) {
  for (const std::string family : {"qwen35-moe", "glm-dsa", "glm-flash"}) {
    SCOPED_TRACE(family);
    const std::filesystem::path model = data_path("oracles/" + family + "/model.gguf");
    LoneEngine plain(model, with(Drafting::kOff));
    const std::vector<Request> requests = requests_of_every_kind(plain.tokenizer());
    for (const size_t batch : {512, 3}) {
      EngineOptions options = with(Drafting::kAlways, data_path("heads/" + family + "/mtp.gguf"));
      options.batch_size = batch;
      LoneEngine drafting(model, options);
      ASSERT_TRUE(drafting.plan().draft.is_head);
      // Together they compete for pages, and then each finds its prefix.
      std::vector<Generation> running = drafting.submit(requests);
      Usage total;
      for (size_t i = 0; i < 2 * requests.size(); ++i) {
        const Request& request = requests[i % requests.size()];
        total +=
            expect_same_reply(i < running.size() ? std::move(running[i]) : drafting.submit(request),
                              collect(plain.submit(request)));
      }
      expect_hits_and_misses(total, 10);
    }
  }
}

TEST_F(Drafts, GiveThePlainReplyInEveryFamily) {
  const std::filesystem::path small = data_path("oracles/llama/model.gguf");
  for (const char* family :
       {"llama",        "qwen2",          "qwen3",        "bitnet-b1.58", "ouro",       "nanbeige",
        "keystone_plt", "iquestpltcoder", "glm-dsa",      "deepseek2",    "deepseek32", "deepseek4",
        "gpt-oss",      "qwen3moe",       "gemma3",       "smollm3",      "mistral3",   "qwen35",
        "qwen35moe",    "qwen3next",      "qwen4exp",     "glm5-next",    "lfm2",       "lfm2moe",
        "gemma4",       "muse-glimmer",   "inkling2_loop"}) {
    SCOPED_TRACE(family);
    const std::filesystem::path model = write(family);
    LoneEngine plain(model, with(Drafting::kOff));
    const std::vector<Request> requests = requests_of_every_kind(plain.tokenizer());
    std::vector<Reply> expected;
    expected.reserve(requests.size());
    for (const Request& request : requests) expected.push_back(collect(plain.submit(request)));
    EXPECT_EQ(expected[0].finished.reason, FinishReason::kContextFull);
    EXPECT_EQ(expected[2].finished.reason, FinishReason::kStopString);

    LoneEngine alone(model, with(Drafting::kAlways));
    Usage usage;
    for (size_t i = 0; i < requests.size(); ++i) {
      usage += expect_same_reply(alone.submit(requests[i]), expected[i]);
    }
    expect_hits_and_misses(usage, 15);
    EXPECT_EQ(alone.load().cached_tokens, plain.load().cached_tokens);

    // Three prompts take three of four pages, and their replies want six, so some are suspended.
    EngineOptions options = with(Drafting::kAlways, small);
    options.parallel = 3;
    options.batch_size = 11;
    LoneEngine crowded(model, options);
    std::vector<Generation> running;
    running.reserve(requests.size());
    for (const Request& request : requests) running.push_back(crowded.submit(request));
    usage = {};
    for (size_t i = 0; i < requests.size(); ++i) {
      usage += expect_same_reply(std::move(running[i]), expected[i]);
    }
    expect_hits_and_misses(usage, 5);
  }
}

// No token may occur twice, so the context has no guess to offer.
TEST_F(Drafts, AModelGuessesItselfWithoutFail) {
  const std::filesystem::path model = write("llama");
  LoneEngine plain(model, with(Drafting::kOff));
  LoneEngine drafting(model, with(Drafting::kAlways, model));
  Request request = seeded_request(random_tokens(50, 1), 16);
  request.sampling.temperature = 3;
  request.sampling.no_repeat_ngram_size = 1;
  for (size_t turn = 0; turn < 2; ++turn) {
    const Reply expected = collect(plain.submit(request));
    const Usage usage = expect_same_reply(drafting.submit(request), expected);
    EXPECT_EQ(usage.drafted_tokens, 12);
    EXPECT_EQ(usage.accepted_tokens, 12);
    request.prompt.insert(request.prompt.end(), expected.tokens.begin(), expected.tokens.end());
  }
}

TEST_F(Drafts, ComeFromEarlyLoopsWhereTheContextHasNone) {
  const std::filesystem::path model = write("ouro");
  LoneEngine plain(model, with(Drafting::kOff));
  LoneEngine drafting(model, with(Drafting::kAlways));
  Request request = seeded_request(random_tokens(5, 1), 40);
  request.sampling.no_repeat_ngram_size = 1;
  const Usage usage = expect_same_reply(drafting.submit(request), collect(plain.submit(request)));
  EXPECT_GT(usage.accepted_tokens, 10);
}

TEST_F(Drafts, AreMadeByDefaultOnlyWhileTheyAreRight) {
  const std::filesystem::path model = write("llama");
  LoneEngine engine(model, {});
  Request request = seeded_request(random_tokens(600, 1), 100);
  request.sampling.no_repeat_ngram_size = 2;
  EXPECT_LT(collect(engine.submit(request)).finished.usage.drafted_tokens, 20);
  request.sampling = {};
  request.sampling.logit_bias = {{100, 1000}};
  EXPECT_GT(collect(engine.submit(request)).finished.usage.accepted_tokens, 50);
}

TEST_F(Drafts, GoAroundImages) {
  const std::filesystem::path model = write("llama");
  SeeingEngine plain(model, with(Drafting::kOff));
  Request request = plain.request("xab[abcabc]cab[cc]ba");
  request.sampling = request_for_letters(plain.tokenizer, 1, 1).sampling;
  request.sampling.temperature = 2;  // so that the two models differ
  request.max_tokens = 60;
  const Reply expected = collect(plain.submit(request));
  for (const std::filesystem::path& draft : {std::filesystem::path(), write("qwen3")}) {
    SeeingEngine drafting(model, with(Drafting::kAlways, draft));
    expect_hits_and_misses(expect_same_reply(drafting.submit(request), expected), 1);
  }
}

TEST_F(Drafts, ADamagedDraftModelHarmsNoReply) {
  TensorFile damaged = random_model("llama");
  for (size_t i = 0; i < damaged.tensors.size(); ++i) {
    if (damaged.tensors[i].name != "output_norm.weight") continue;
    std::fill(damaged.contents[i].begin(), damaged.contents[i].end(), std::byte{0xFF});
  }
  const std::filesystem::path model = write("llama");
  LoneEngine plain(model, with(Drafting::kOff));
  LoneEngine drafting(model,
                      with(Drafting::kAlways, damaged.write(folder.path() / "damaged.gguf")));
  const Request request = request_for_letters(plain.tokenizer(), 5, 40);
  expect_hits_and_misses(
      expect_same_reply(drafting.submit(request), collect(plain.submit(request))), 1);
}

TEST_F(Drafts, ThePlanCountsTheDraftModel) {
  const std::filesystem::path model = write("llama");
  const Checkpoint checkpoint(model);
  const std::unique_ptr<Architecture> architecture = describe(checkpoint);
  constexpr size_t kMemory = size_t{1} << 30;
  const Plan alone = make_plan(*architecture, {}, kMemory);
  const EngineOptions options = with(Drafting::kAuto, model);
  const Plan paired = make_plan(*architecture, options, kMemory);
  EXPECT_EQ(paired.spare_bytes(), alone.spare_bytes() - alone.weights.resident_bytes);
  EXPECT_EQ(paired.draft.cache_bytes_per_token, alone.cache_bytes_per_token);
  EXPECT_THAT([&] { make_plan(*architecture, options, 1000); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("the draft model would take")));
}

}  // namespace
}  // namespace lathe::test
