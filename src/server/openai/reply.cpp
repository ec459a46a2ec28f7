#include "server/openai/reply.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/raw_prompt.h"
#include "server/relay.h"
#include "server/statistics.h"

namespace lathe::server::openai {
namespace {

Json finish_json(std::optional<ReplyEnd> end) {
  if (!end) return nullptr;
  if (end == ReplyEnd::kCalls) return "tool_calls";
  return end == ReplyEnd::kLimit ? "length" : "stop";
}

Json usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.generated_tokens},
          {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

class ReplyWriter final : public EventSink {
 public:
  ReplyWriter(const Completion& completion, const ReplyFormat& format, const Service& service,
              Exchange& exchange)
      : completion_(completion),
        format_(format),
        tokenizer_(service.engine.tokenizer()),
        exchange_(exchange),
        envelope_({{"id", std::string(format.id_prefix) + random_id()},
                   {"object", completion.stream ? format.chunk_object : format.object},
                   {"created", unix_time()},
                   {"model", service.options.model_name},
                   {"system_fingerprint", service.fingerprint()}}) {
    for (const Prompt& prompt : completion.prompts) {
      for (size_t i = 0; i < completion.choices_per_prompt; ++i)
        choices_.emplace_back(prompt, tokenizer_);
    }
    opened_.resize(choices_.size());
  }

  bool on_progressed(size_t index, const Progressed& progressed) override {
    if (!completion_.stream) return false;
    Json chunk = take_chunk(index, &progressed.usage);
    chunk["prompt_progress"] = progress_json(progressed);
    send_event(exchange_, chunk);
    return true;
  }

  void on_prompt_scored(size_t index, PromptScored&& scored) override {
    for (const TokenScore& score : scored.scores) held_logprobs_.add(score);
    choices_[index].add(std::move(scored));
    flush(index);
  }

  bool on_generated(size_t index, const Generated& generated) override {
    if (generated.score) held_logprobs_.add(*generated.score);
    choices_[index].add(generated);
    return flush(index, &generated.usage);
  }

  void on_finished(size_t index, const Finished& finished) override {
    choices_[index].add(finished);
    count(index, finished.usage);
    if (!completion_.stream) return;
    Json chunk = take_chunk(index);
    if (++finished_ == choices_.size() && !completion_.stream_usage) {
      chunk["timings"] = timings_json(usage_);
    }
    send_event(exchange_, chunk);
  }

  // A real chunk, though empty: some clients stumble over comments, or time out despite them.
  void on_silence(size_t index) override {
    if (completion_.stream) send_event(exchange_, take_chunk(index));
  }

  void finish() {
    Json reply = envelope_;
    reply["choices"] = Json::array();
    for (size_t index = 0; !completion_.stream && index < choices_.size(); ++index) {
      reply["choices"].push_back(take_choice(index, PartKind::kWhole));
    }
    reply["usage"] = usage_json(usage_);
    reply["timings"] = timings_json(usage_);
    if (!completion_.stream) return exchange_.reply(json_reply(reply));
    if (completion_.stream_usage) send_event(exchange_, reply);
    exchange_.write("data: [DONE]\n\n");
  }

 private:
  const Request& request_of(size_t index) const {
    return completion_.prompts[index / completion_.choices_per_prompt].request;
  }

  // A prompt counts once however many choices it has. Choices run side by side, so the times are
  // those of the slowest.
  void count(size_t index, const Usage& usage) {
    if (index % completion_.choices_per_prompt == 0) {
      usage_.prompt_tokens += usage.prompt_tokens;
      usage_.cached_tokens += usage.cached_tokens;
    }
    usage_.generated_tokens += usage.generated_tokens;
    usage_.drafted_tokens += usage.drafted_tokens;
    usage_.accepted_tokens += usage.accepted_tokens;
    usage_.loops += usage.loops;
    usage_.prompt_seconds = std::max(usage_.prompt_seconds, usage.prompt_seconds);
    usage_.generation_seconds = std::max(usage_.generation_seconds, usage.generation_seconds);
  }

  bool flush(size_t index, const Usage* so_far = nullptr) {
    if (!completion_.stream || !choices_[index].has_news()) return false;
    if (!opened_[index]) send_opening(index);
    send_event(exchange_, take_chunk(index, so_far));
    return true;
  }

  void send_opening(size_t index) {
    if (format_.write_opening == nullptr) return;
    opened_[index] = true;
    Json choice = {{"index", index}};
    format_.write_opening(choices_[index].waiting(), choice);
    choice["finish_reason"] = nullptr;
    choice["logprobs"] = nullptr;
    Json chunk = envelope_;
    chunk["choices"].push_back(std::move(choice));
    send_event(exchange_, chunk);
  }

  Json take_chunk(size_t index, const Usage* so_far = nullptr) {
    const PartKind kind = opened_[index] ? PartKind::kChunk : PartKind::kFirstChunk;
    opened_[index] = true;
    held_logprobs_ = {};
    Json chunk = envelope_;
    chunk["choices"].push_back(take_choice(index, kind));
    if (completion_.stream_timings && so_far != nullptr) chunk["timings"] = timings_json(*so_far);
    return chunk;
  }

  Json take_choice(size_t index, PartKind kind) {
    const Part part = choices_[index].take();
    const bool scored = kind == PartKind::kWhole ? request_of(index).top_logprobs.has_value()
                                                 : !part.tokens.empty();
    Json choice = {{"index", index}};
    format_.write_text(part, kind, choice);
    choice["finish_reason"] = finish_json(part.finish);
    choice["logprobs"] = scored ? format_.write_logprobs(part.tokens, tokenizer_) : Json();
    return choice;
  }

  const Completion& completion_;
  const ReplyFormat& format_;
  const Tokenizer& tokenizer_;
  Exchange& exchange_;
  const Json envelope_;
  std::vector<Choice> choices_;
  std::vector<bool> opened_;
  size_t finished_ = 0;
  HeldLogprobs held_logprobs_;
  Usage usage_;
};

std::vector<Generation> submit_completion(const Completion& completion, ChatEngine& engine) {
  std::vector<Request> requests;
  for (const Prompt& prompt : completion.prompts) {
    for (size_t i = 0; i < completion.choices_per_prompt; ++i) {
      Request& request = requests.emplace_back(prompt.request);
      if (request.sampling.seed) *request.sampling.seed += i;
      // Even a prompt that is to be computed afresh is computed once, by its first choice.
      request.saves_prefix = request.reuse_prefix;
      request.reuse_prefix |= i > 0;
    }
  }
  return engine.submit(std::move(requests));
}

}  // namespace

void run_completion(const Completion& completion, const ReplyFormat& format, const Service& service,
                    Exchange& exchange) {
  std::vector<Generation> generations = submit_completion(completion, service.engine);
  ReplyWriter writer(completion, format, service, exchange);
  if (completion.stream) exchange.open_stream(kEventStream);
  relay(std::move(generations), exchange, service.options.heartbeat, writer);
  writer.finish();
}

Completion read_completion(const Field& body) {
  Completion completion;
  for (const Field& n : {body["n_cmpl"], body["n"]}) {
    if (n) completion.choices_per_prompt = n.integer(1, kMaxChoices);
  }
  if (const Field best_of = body["best_of"]) {
    const size_t count = best_of.integer(1);
    if (count != 1 && count != completion.choices_per_prompt) {
      best_of.reject("is not supported, except as 1 or equal to n");
    }
  }
  completion.stream = body["stream"].boolean_or(false);
  completion.stream_usage = body["stream_options"]["include_usage"].boolean_or(false);
  completion.stream_timings = body["timings_per_token"].boolean_or(false);
  return completion;
}

}  // namespace lathe::server::openai
