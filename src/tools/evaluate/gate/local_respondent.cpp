#include <nlohmann/json.hpp>

#include "chat/chat_engine.h"
#include "engine/plan/resources.h"
#include "text/chat_template.h"
#include "tools/evaluate/continuation.h"
#include "tools/evaluate/gate/respondent.h"

namespace lathe::gate {
namespace {

struct Transcript {
  std::string text;
  std::vector<TokenScore> prompt_scores;
  FinishReason reason = FinishReason::kEndToken;
};

Transcript wait_for(Generation& generation) {
  Transcript transcript;
  while (true) {
    std::optional<Event> event = generation.next(std::chrono::minutes(1));
    if (!event) continue;
    if (auto* scored = std::get_if<PromptScored>(&*event)) {
      transcript.prompt_scores = std::move(scored->scores);
    } else if (const auto* generated = std::get_if<Generated>(&*event)) {
      transcript.text += generated->text;
    } else if (const auto* failed = std::get_if<Failed>(&*event)) {
      throw Error(failed->message);
    } else {
      transcript.reason = std::get<Finished>(*event).reason;
      return transcript;
    }
  }
}

class LocalRespondent {
 public:
  explicit LocalRespondent(const Side& side)
      : engine_(resources_, side.model, side.engine), raw_(side.raw) {}

  std::future<Response> ask(const Question& question) {
    try {
      return question.endings.empty() ? reply(question) : weigh(question);
    } catch (const Error&) {
      std::promise<Response> refused;
      refused.set_exception(std::current_exception());
      return refused.get_future();
    }
  }

 private:
  std::vector<Token> prompt_tokens(const std::string& prompt) const {
    const Tokenizer& tokenizer = engine_.tokenizer();
    if (raw_) return tokenizer.with_bos(tokenizer.encode(prompt, Tokenizer::Specials::kAsText));
    const Json messages = Json::array({{{"role", "user"}, {"content", prompt}}});
    try {
      return tokenizer.with_bos(tokenizer.encode(engine_.chat_template().render(
          messages, Json::object(), ChatTemplate::Ending::kNewReply)));
    } catch (const RequestError&) {
      fail("the model has no usable chat template; pass --raw to send prompts as plain text");
    }
  }

  std::future<Response> reply(const Question& question) {
    Request request;
    request.prompt = prompt_tokens(question.prompt);
    request.sampling.temperature = 0;
    request.max_tokens = question.max_tokens;
    request.stop = question.stop;
    request.starts_text = !raw_;
    return std::async(std::launch::deferred, [running = engine_.submit(request)]() mutable {
      Transcript transcript = wait_for(running);
      if (transcript.reason == FinishReason::kContextFull) {
        fail("the context filled up during the reply; raise --ctx-size");
      }
      return Response{
          std::move(transcript.text), transcript.reason == FinishReason::kMaxTokens, {}};
    });
  }

  std::future<Response> weigh(const Question& question) {
    std::vector<std::pair<Generation, size_t>> started;
    for (const std::string& ending : question.endings) {
      Continuation text = encode_continuation(engine_.tokenizer(), question.prompt, ending);
      Request request;
      request.prompt = std::move(text.tokens);
      request.max_tokens = 0;
      request.score_prompt = true;
      started.emplace_back(engine_.submit(std::move(request)), text.scored);
    }
    return std::async(std::launch::deferred, [running = std::move(started)]() mutable {
      Response response;
      for (auto& [generation, scored] : running) {
        const Transcript transcript = wait_for(generation);
        double& sum = response.log_likelihoods.emplace_back();
        for (const TokenScore& score : std::span(transcript.prompt_scores).last(scored)) {
          sum += score.chosen.logprob;
        }
      }
      return response;
    });
  }

  Resources resources_;
  ChatEngine engine_;
  bool raw_;
};

}  // namespace

Respondent load_respondent(const Side& side) {
  return std::bind_front(&LocalRespondent::ask, std::make_shared<LocalRespondent>(side));
}

}  // namespace lathe::gate
