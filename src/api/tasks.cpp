#include "api/tasks.h"

#include <nlohmann/json.hpp>

#include "api/status.h"
#include "engine/plan/plan.h"
#include "server/body.h"
#include "server/embeddings.h"
#include "server/raw_prompt.h"
#include "server/relay.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "text/tokenizer.h"

namespace lathe::api {
namespace {

void embed_as_floats(const server::Service& service, Call& call) {
  const server::Field body = server::read_body(call);
  const EmbeddingRequest asked = server::read_embedding_request(body, body["input"], service);
  CallEvent event;
  std::vector<size_t> rows;
  for (const Embedded& result : server::embed(asked, service, call)) {
    rows.push_back(result.vectors.size());
    for (const std::vector<float>& vector : result.vectors) {
      event.width = vector.size();
      event.floats.insert(event.floats.end(), vector.begin(), vector.end());
    }
  }
  event.json = dump_json({{"rows", rows}, {"tokens", asked.tokens()}});
  call.send(std::move(event));
}

struct ScoreRows final : server::EventSink {
  void on_prompt_scored(size_t /*index*/, PromptScored&& scored) override {
    for (const TokenScore& score : scored.scores) {
      event.floats.insert(event.floats.end(), {score.chosen.logprob, score.top.at(0).logprob});
    }
  }

  void on_finished(size_t /*index*/, const Finished& finished) override {
    event.json = dump_json({{"tokens", finished.usage.prompt_tokens},
                            {"cached_tokens", finished.usage.cached_tokens}});
  }

  CallEvent event{.json = {}, .width = 2};
};

void score_as_floats(const server::Service& service, Call& call) {
  const server::Field body = server::read_body(call);
  Request request;
  request.prompt = server::read_raw_prompt(body["prompt"], service);
  request.score_prompt = true;
  if (const server::Field start = body["start"]) {
    request.first_scored = start.integer(1, static_cast<int64_t>(request.prompt.size()));
  }
  request.top_logprobs = 1;
  request.max_tokens = 0;
  request.reuse_prefix = service.options.defaults.reuse_prefix;
  server::read_depth(body, request);
  request.adapter_scale = server::read_adapter_scale(body, service);
  ScoreRows rows;
  server::relay(service.engine.submit(std::vector{std::move(request)}), call,
                service.options.heartbeat, rows);
  call.send(std::move(rows.event));
}

}  // namespace

Task task_numbered(int number) {
  switch (number) {
    case LATHE_CHAT:
      return server::openai::complete_chat;
    case LATHE_COMPLETE:
      return server::openai::complete_text;
    case LATHE_EMBED:
      return embed_as_floats;
    case LATHE_RERANK:
      return server::answer_rerank;
    case LATHE_SCORE:
      return score_as_floats;
    case LATHE_RENDER:
      return server::llama_server::answer_apply_template;
    default:
      throw Refusal(LATHE_ERROR_INVALID,
                    fmt::format("task is {}, but must be LATHE_CHAT or one of its like", number));
  }
}

std::string describe_model(const server::Service& service, const ModelFacts& facts) {
  const ChatEngine& engine = service.engine;
  const auto or_null = [](std::optional<Token> token) { return token ? Json(*token) : Json(); };
  const bool is_looped = engine.dimensions().looping.has_value();
  return dump_json({{"name", service.options.model_name},
                    {"kind", facts.kind_name()},
                    {"architecture", facts.architecture},
                    {"quantization", facts.quantization},
                    {"parameters", facts.parameters},
                    {"layers", facts.layers},
                    {"width", facts.width},
                    {"embedding_width", engine.pooled_head_outputs()},
                    {"vocabulary_size", facts.vocabulary},
                    {"ctx_size", engine.context_size()},
                    {"trained_ctx_size", facts.trained_context},
                    {"loops", is_looped ? Json(engine.plan().depths.usual().loops) : Json()},
                    {"takes_images", engine.vision() != nullptr},
                    {"bos_token", or_null(engine.tokenizer().bos())},
                    {"eos_token", or_null(engine.tokenizer().eos())},
                    {"chat_template", server::template_source(engine)},
                    {"system_fingerprint", service.fingerprint()}});
}

}  // namespace lathe::api
