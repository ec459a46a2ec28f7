// A wrong head only loses speed, so its own logits are held to the reference's.
#include <nlohmann/json.hpp>

#include "engine/drafting/head_drafter.h"
#include "engine/identity_cases.h"
#include "models/registry.h"

namespace lathe::test {
namespace {

using Guesses = std::vector<std::vector<float>>;  // logits, by depth

class PredictionHeads : public testing::TestWithParam<std::string> {
 protected:
  static constexpr size_t kDepth = 3;

  EngineOptions options(size_t batch) const {
    EngineOptions own;
    own.threads = 2;
    own.batch_size = batch;
    own.draft_model = data_path("heads/" + GetParam() + "/mtp.gguf");
    return with_prediction_head(own, *architecture_);
  }

  struct Running : OwnResources {
    Running(const Architecture& architecture, const EngineOptions& options)
        : runner(resources, architecture, options) {}
    Running(const Architecture& architecture, const EngineOptions& options, const Plan& plan)
        : runner(resources, architecture, options, plan) {}

    void compute() {
      for (ScheduledPass next; !(next = scheduler.schedule()).pass.rows.empty();) {
        head.ask_for_states(next);
        const HostRows states = runner.run(next.pass).head_states;
        Scheduler::advance(next);
        head.follow(next, states);
      }
    }

    // As for a reply, the last of `length` tokens is new, and the head has yet to see it.
    Guesses guess_after(std::span<const Token> tokens, size_t length) {
      Sequence sequence({tokens.begin(), tokens.begin() + length - 1}, length - 2);
      sequence.id = ++last_id;
      scheduler.add(sequence);
      compute();
      sequence.commit(tokens[length - 1]);
      Guesses all;
      const HeadDrafter::Wish wish{&sequence, kDepth};
      head.guess({&wish, 1}, scheduler, [&](size_t /*wish*/, std::span<const float> logits) {
        all.emplace_back(logits.begin(), logits.end());
        return tokens[length - 1 + all.size()];
      });
      reused = sequence.cached();
      scheduler.remove(sequence);
      return all;
    }

    Runner runner;
    Scheduler scheduler = scheduler_for(runner);
    HeadDrafter head{runner};
    uint64_t last_id = 0;
    size_t reused = 0;
  };

  const Checkpoint checkpoint_{data_path("oracles/" + GetParam())};
  const std::unique_ptr<Architecture> architecture_ = describe(checkpoint_);
  const Json expected_ = read_json_file(data_path("heads/" + GetParam() + "/expected.json"));
  const std::vector<Token> tokens_ = expected_["tokens"];
};

INSTANTIATE_TEST_SUITE_P(, PredictionHeads,
                         testing::Values("qwen35-moe", "qwen4-moe", "glm-dsa", "glm-flash",
                                         "glm5-next", "gemma4"));

// As in the oracles, rounding may now and then flip an expert or a picked position.
TEST_P(PredictionHeads, GuessAsTheReferenceDoes) {
  std::vector<float> errors;  // the largest of each guess
  for (const auto& item : expected_["logits"].items()) {
    const Guesses guesses =
        Running(*architecture_, options(50)).guess_after(tokens_, std::stoul(item.key()));
    ASSERT_EQ(guesses.size(), kDepth);
    for (size_t depth = 0; depth < kDepth; ++depth) {
      const std::vector<float> reference = item.value()[depth];
      float& error = errors.emplace_back(0);
      for (size_t i = 0; i < reference.size(); ++i)
        error = std::max(error, std::abs(guesses[depth][i] - reference[i]));
    }
  }
  std::sort(errors.begin(), errors.end());
  EXPECT_LT(errors[errors.size() / 2], 0.005);
  EXPECT_LT(errors[errors.size() * 3 / 4], 0.03);
}

// The earlier text goes on otherwise, so a row that was kept from past the fork would show.
TEST_P(PredictionHeads, GuessTheSameBitsAfterAReusedPrefix) {
  const Guesses afresh = Running(*architecture_, options(512)).guess_after(tokens_, 150);
  for (const size_t shared : {63, 64, 65, 148}) {
    std::vector<Token> earlier = tokens_;
    std::reverse(earlier.begin() + shared, earlier.end());
    Running running(*architecture_, options(7));
    // A recurrent model goes on only from where a text ended.
    running.guess_after(earlier, architecture_->dimensions().is_recurrent ? shared + 1 : 155);
    EXPECT_TRUE(running.guess_after(tokens_, 150) == afresh) << shared;
    EXPECT_EQ(running.reused, shared);
  }
}

TEST_P(PredictionHeads, StandAfterAcceptedGuessesAsAfterAPrompt) {
  Running running(*architecture_, options(512));
  Sequence reply({tokens_.begin(), tokens_.begin() + 60}, 59);
  running.scheduler.add(reply);
  running.compute();
  while (reply.committed() < 100) {
    reply.commit(tokens_[reply.committed()]);
    const HeadDrafter::Wish wish{&reply, kDepth};
    const size_t right = reply.committed() % (kDepth + 1);
    running.head.guess({&wish, 1}, running.scheduler, [&](size_t /*wish*/, auto /*logits*/) {
      return reply.drafts() < right ? tokens_[reply.tokens().size()] : 5;
    });
    ASSERT_EQ(reply.drafts(), kDepth);
    ScheduledPass next = running.scheduler.schedule();
    running.head.ask_for_states(next);
    const HostRows states = running.runner.run(next.pass).head_states;
    Scheduler::advance(next);
    for (size_t i = 0; i < right; ++i) reply.commit(tokens_[reply.committed()]);
    reply.rewind(reply.committed());
    running.head.follow(next, states);
  }
  running.scheduler.remove(reply);
  EXPECT_TRUE(running.guess_after(tokens_, 150) ==
              Running(*architecture_, options(512)).guess_after(tokens_, 150));
  EXPECT_GT(running.reused, 90);
}

// The rows of a reply without guesses wait for one another, and must not be missed by a fork.
TEST_P(PredictionHeads, StandAfterPlainDecodingAsAfterAPrompt) {
  Running running(*architecture_, options(512));
  Sequence reply({tokens_.begin(), tokens_.begin() + 40}, 39);
  running.scheduler.add(reply);
  for (running.compute(); reply.committed() < 100; running.compute())
    reply.commit(tokens_[reply.committed()]);
  running.scheduler.remove(reply);
  EXPECT_TRUE(running.guess_after(tokens_, 150) ==
              Running(*architecture_, options(512)).guess_after(tokens_, 150));
  EXPECT_GT(running.reused, 90);
}

TEST_P(PredictionHeads, GuessAmongTheCommonTokensWhileATextKeepsToThem) {
  EngineOptions own = options(512);
  Plan plan = make_plan(*architecture_, own, SIZE_MAX / 2);
  if (own.head->is_assistant) {
    EXPECT_EQ(plan.draft.common_tokens, 0);
    return;
  }
  constexpr size_t kCommon = 80;
  std::vector<Token> common = tokens_;
  for (Token& token : common) token %= kCommon;
  plan.draft.common_tokens = 0;
  Guesses whole = Running(*architecture_, own, plan).guess_after(common, 150);
  for (std::vector<float>& logits : whole) logits.resize(kCommon);

  plan.draft.common_tokens = kCommon;
  plan.draft.most_rare_share = 0.1;
  Running running(*architecture_, own, plan);
  EXPECT_TRUE(running.guess_after(common, 150) == whole);
  EXPECT_EQ(running.guess_after(tokens_, 150).at(0).size(), architecture_->dimensions().vocabulary);
}

}  // namespace
}  // namespace lathe::test
