#include <thread>

#include "engine/token_vision.h"

namespace lathe::test {
namespace {

using testing::HasSubstr;

const std::string kLongImage = "[" + std::string(40, 'x') + std::string(40, 'y') + "]";

class Images : public testing::Test {
 protected:
  Images() {
    options.context_size = 512;
    options.threads = 1;
    options.batch_size = 24;
  }

  SeeingEngine start() const { return {data_path("oracles/llama/model.gguf"), options}; }

  EngineOptions options;
};

TEST_F(Images, TakeThePlacesOfTheirPlaceholdersAtEveryLoop) {
  const TempFolder folder;
  for (const std::string family : {"llama", "glm-dsa", "ouro", "keystone_plt", "iquestpltcoder"}) {
    SeeingEngine engine(random_model(family).write(folder.path() / family), options);
    EXPECT_EQ(engine.ask("a[bcd]e" + kLongImage + "[bcd]f").encoded_images, 2) << family;
  }
}

TEST_F(Images, AreNotEncodedAgainWhilePagesOrRowsHoldThem) {
  SeeingEngine engine = start();
  EXPECT_EQ(engine.ask("a" + kLongImage + "what").encoded_images, 1);
  const Usage elsewhere = engine.ask("b" + kLongImage);
  EXPECT_EQ(elsewhere.encoded_images, 0);
  EXPECT_EQ(elsewhere.cached_tokens, 0);

  options.image_cache_bytes = 0;
  SeeingEngine forgetful = start();
  forgetful.ask("a" + kLongImage + "what");
  forgetful.ask("[other]");
  const Usage follow_up = forgetful.ask("a" + kLongImage + "where");
  EXPECT_EQ(follow_up.encoded_images, 0);
  EXPECT_EQ(follow_up.cached_tokens, 3 + kLongImage.size());
  EXPECT_EQ(forgetful.ask("b" + kLongImage).encoded_images, 1);
}

TEST_F(Images, NeverHitForAnotherImageOrForPlaceholdersAlone) {
  SeeingEngine engine = start();
  engine.ask("ab[cdef]g");
  EXPECT_EQ(engine.ask("ab[cdeg]g").cached_tokens, 3);
  Request bare = engine.request("ab[cdef]g");
  bare.images.clear();
  EXPECT_EQ(collect(engine.submit(bare)).finished.usage.cached_tokens, 3);
}

TEST_F(Images, AreEncodedOnceForTwoRequestsWhileOthersGoOn) {
  SeeingEngine engine = start();
  engine.vision.stalls = true;
  Generation first = engine.submit(engine.request("a" + kLongImage));
  Generation second = engine.submit(engine.request("b" + kLongImage));
  engine.ask("no image");
  engine.vision.stalls = false;
  EXPECT_EQ(collect(std::move(first)).finished.usage.encoded_images +
                collect(std::move(second)).finished.usage.encoded_images,
            1);
  EXPECT_EQ(engine.vision.begun, 1);
}

TEST_F(Images, CanBeCancelledOrFailWithoutHarmToOthers) {
  SeeingEngine engine = start();
  engine.vision.stalls = true;
  Generation endless = engine.submit(engine.request(kLongImage));
  while (engine.vision.begun == 0) std::this_thread::yield();
  endless.cancel();
  EXPECT_EQ(collect(std::move(endless)).finished.reason, FinishReason::kCancelled);
  engine.vision.stalls = false;
  EXPECT_THAT(error_of([&] { engine.ask("[ab!]"); }), HasSubstr("the encoder failed"));
  EXPECT_EQ(engine.ask(kLongImage).encoded_images, 1);
}

TEST_F(Images, SurviveTheSuspensionOfTheirRequest) {
  options.context_size = 192;
  options.parallel = 2;
  options.cache_bytes = 0;
  options.image_cache_bytes = 0;
  SeeingEngine engine = start();
  const auto submit = [&](const std::string& spelling, bool as_text) {
    Request request = engine.request(spelling, as_text);
    request.max_tokens = 100;
    request.reuse_prefix = false;
    return engine.submit(request);
  };
  Generation older = submit("a" + kLongImage, false);
  Generation younger = submit("[bcd]" + kLongImage, false);
  const Reply resumed = collect(std::move(younger));
  EXPECT_TRUE(resumed.scores == collect(submit("[bcd]" + kLongImage, true)).scores);
}

TEST_F(Images, AreNoTokensToPenalties) {
  SeeingEngine engine = start();
  Request request = engine.request("[aaaa]b[aaaa]");
  request.sampling.repeat_penalty = 2;
  request.sampling.no_repeat_ngram_size = 1;
  request.score_prompt = true;
  const Reply reply = collect(engine.submit(request));
  EXPECT_EQ(reply.tokens.size(), 6);
  EXPECT_EQ(reply.prompt_scores.at(0).chosen.token, TokenVision::kPlaceholder);
}

TEST_F(Images, AreRefusedWithoutAProjectorOrOnePlaceholderForEachRow) {
  SeeingEngine engine = start();
  Request request = engine.request("a[bcd]");
  LoneEngine blind(data_path("oracles/llama"), options);
  EXPECT_EQ(blind.vision(), nullptr);
  EXPECT_THAT(error_of([&] { blind.submit(request); }), HasSubstr("--mmproj"));
  request.prompt.push_back(TokenVision::kPlaceholder);
  EXPECT_THAT(error_of([&] { engine.submit(request); }),
              HasSubstr("3 tokens, but the prompt has 4"));
}

}  // namespace
}  // namespace lathe::test
