// DRY, XTC, typical and Mirostat replies depend on no other request, draft or suspension.
#include "engine/replies.h"
#include "support/support.h"

namespace lathe::test {
namespace {

// Few tokens are likely, so the replies repeat themselves and drafts are sometimes right.
std::vector<Request> requests_with_each_sampler() {
  std::vector<Request> requests;
  const auto add = [&]() -> SamplingOptions& {
    const size_t length = 56 + requests.size();
    Request& request = requests.emplace_back(seeded_request(random_tokens(length, length), 24));
    request.top_logprobs = 3;
    request.scores_after_sampling = true;  // which shows Mirostat's bound at every token
    request.sampling.temperature = 20;
    request.sampling.top_p = 1;
    request.sampling.min_p = 0;
    request.sampling.top_k = 5;
    for (Token token = 100; token < 105; ++token)
      request.sampling.logit_bias.emplace_back(token, token);
    return request.sampling;
  };
  add().mirostat = {1, 0.8F, 0.5F};
  add().mirostat = {2, 0.8F, 0.5F};
  add().dry = {50, 1.75F, 1};
  add().typical_p = 0.6F;
  SamplingOptions& xtc = add();
  xtc.xtc_probability = 0.5F;
  xtc.xtc_threshold = 1e-4F;
  return requests;
}

TEST(Samplers, GiveOneReplyAloneInACrowdAndWithDrafts) {
  const TempFolder folder;
  const std::filesystem::path small = data_path("oracles/llama/model.gguf");
  const std::vector<Request> requests = requests_with_each_sampler();
  for (const std::string family : {"llama", "ouro"}) {
    SCOPED_TRACE(family);
    const std::filesystem::path model = random_model(family).write(folder.path() / "model.gguf");
    EngineOptions options;
    options.threads = 2;
    options.context_size = 96;
    options.drafting = Drafting::kOff;
    LoneEngine plain(model, options);
    std::vector<Reply> expected;
    for (Request request : requests) {
      expected.push_back(collect(plain.submit(request)));
      request.sampling.mirostat = {};
      request.sampling.dry = {};
      request.sampling.typical_p = 1;
      request.sampling.xtc_probability = 0;
      EXPECT_NE(collect(plain.submit(request)).tokens, expected.back().tokens) << expected.size();
    }

    // Three prompts take three of four pages, and their replies want six, so some are suspended.
    options.parallel = 3;
    options.batch_size = 11;
    options.drafting = Drafting::kAlways;
    options.draft_max = 4;
    for (const std::filesystem::path& draft : {std::filesystem::path(), small}) {
      options.draft_model = draft;
      LoneEngine crowded(model, options);
      std::vector<Generation> running = crowded.submit(requests);
      Usage total;
      for (size_t i = 0; i < requests.size(); ++i) {
        const Reply reply = collect(std::move(running[i]));
        EXPECT_EQ(reply.tokens, expected[i].tokens) << i;
        EXPECT_TRUE(reply.scores == expected[i].scores) << i;
        total += reply.finished.usage;
      }
      EXPECT_GT(total.accepted_tokens, 0);
      EXPECT_GT(total.drafted_tokens, total.accepted_tokens);
    }
  }
}

}  // namespace
}  // namespace lathe::test
