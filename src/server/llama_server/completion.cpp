#include <nlohmann/json.hpp>
#include <utility>

#include "base/strings.h"
#include "base/utf8.h"
#include "server/body.h"
#include "server/llama_server/media.h"
#include "server/output_format.h"
#include "server/raw_prompt.h"
#include "server/relay.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/sampling_fields.h"
#include "server/statistics.h"
#include "text/tokenizer.h"

namespace lathe::server::llama_server {
namespace {

// Grows into what one event holds of a completion, or all of it.
Json empty_stretch(size_t index) {
  return {{"index", index}, {"content", ""}, {"tokens", Json::array()}, {"stop", false}};
}

const char* stop_type(FinishReason reason) {
  if (reason == FinishReason::kEndToken) return "eos";
  return reason == FinishReason::kStopString ? "word" : "limit";
}

constexpr size_t kMaxResponseFields = 128;

// What a request asks its reply to hold.
struct ReplyShape {
  bool has_tokens = false;
  bool has_running_timings = false;
  std::vector<std::string> fields;  // of the result; none for all
};

ReplyShape read_shape(const Field& body) {
  ReplyShape shape{body["return_tokens"].boolean_or(false) || body["stream"].boolean_or(false),
                   body["timings_per_token"].boolean_or(false),
                   {}};
  const Field fields = body["response_fields"];
  if (fields.is_empty()) return shape;
  if (fields.size() > kMaxResponseFields) {
    fields.reject(fmt::format("takes at most {} names", kMaxResponseFields));
  }
  for (const Field& name : fields) shape.fields.push_back(name.string());
  return shape;
}

// A slash in a name steps into an object. Names that lead nowhere are left out.
Json picked_fields(const Json& result, const std::vector<std::string>& names) {
  Json picked = Json::object();
  for (const std::string& name : names) {
    const Json* value = &result;
    for (const std::string_view key : split_at(name, '/')) {
      const auto member = value->find(key);
      value = member == value->end() ? nullptr : &*member;
      if (value == nullptr) break;
    }
    if (value != nullptr) picked[name] = *value;
  }
  return picked;
}

class CompletionWriter final : public EventSink {
 public:
  // `request` is all but the prompt.
  CompletionWriter(const Request& request, const std::vector<RawPrompt>& prompts, ReplyShape shape,
                   const Service& service, Exchange& exchange)
      : request_(request),
        prompts_(prompts),
        shape_(std::move(shape)),
        service_(service),
        exchange_(exchange),
        has_new_line_(prompts.size()) {
    for (size_t index = 0; index < prompts.size(); ++index)
      stretches_.push_back(empty_stretch(index));
  }

  bool on_progressed(size_t index, const Progressed& progressed) override {
    if (!exchange_.is_streaming()) return false;
    stretches_[index]["prompt_progress"] = progress_json(progressed);
    add_counts(index, progressed.usage);
    send_stretch(index);
    return true;
  }

  bool on_generated(size_t index, const Generated& generated) override {
    Json& stretch = stretches_[index];
    stretch["content"].get_ref<std::string&>() += generated.text;
    if (contains(generated.text, '\n')) has_new_line_[index] = true;
    if (shape_.has_tokens) stretch["tokens"].push_back(generated.token);
    if (generated.score) {
      held_logprobs_.add(*generated.score);
      const auto write = request_.scores_after_sampling ? probabilities_json : score_json;
      stretch["completion_probabilities"].push_back(
          write(*generated.score, service_.engine.tokenizer()));
    }
    add_counts(index, generated.usage);
    send_stretch(index);
    return true;
  }

  void on_finished(size_t index, const Finished& finished) override {
    Json& result = stretches_[index];
    add_counts(index, finished.usage);
    result.update(
        {{"stop", true},
         {"model", service_.options.model_name},
         {"prompt", utf8::repair(service_.engine.tokenizer().decode(prompts_[index].tokens))},
         {"generation_settings", settings_json(request_)},
         {"has_new_line", static_cast<bool>(has_new_line_[index])},
         {"stop_type", stop_type(finished.reason)},
         {"stopping_word", finished.stop_string},
         {"truncated", finished.reason == FinishReason::kContextFull},
         {"tokens_cached", finished.usage.cached_tokens},
         {"timings", timings_json(finished.usage)}});
    // A long list would be written out again for each prompt.
    if (index > 0) result["generation_settings"].erase("logit_bias");
    if (!shape_.fields.empty()) result = picked_fields(result, shape_.fields);
    if (exchange_.is_streaming()) send_event(exchange_, std::exchange(result, {}));
  }

  void on_silence(size_t index) override { send_stretch(index); }

  void finish() {
    if (exchange_.is_streaming()) return;
    exchange_.reply(json_reply(stretches_.size() == 1 ? stretches_[0] : Json(stretches_)));
  }

 private:
  void add_counts(size_t index, const Usage& usage) {
    Json& stretch = stretches_[index];
    stretch["tokens_evaluated"] = prompts_[index].tokens.size();
    stretch["tokens_predicted"] = usage.generated_tokens;
    if (shape_.has_running_timings) stretch["timings"] = timings_json(usage);
  }

  void send_stretch(size_t index) {
    if (!exchange_.is_streaming()) return;
    send_event(exchange_, std::exchange(stretches_[index], empty_stretch(index)));
    held_logprobs_ = {};
  }

  const Request& request_;
  const std::vector<RawPrompt>& prompts_;
  const ReplyShape shape_;
  const Service& service_;
  Exchange& exchange_;
  std::vector<Json> stretches_;
  std::vector<bool> has_new_line_;
  HeldLogprobs held_logprobs_;
};

// Here, strings before an id are part of its prompt.
std::vector<Field> prompts_in(const Field& given) {
  return has_token_ids(given) ? std::vector{given} : split_prompts(given, kMaxChoices);
}

void complete(const Field& body, const std::vector<RawPrompt>& prompts, const Service& service,
              Exchange& exchange) {
  const bool stream = body["stream"].boolean_or(false);
  Request request = read_request(
      body, {.logprobs = true, .counts_logprobs = true, .llama_server_reply = true}, service);
  request.scores_after_sampling = body["post_sampling_probs"].boolean_or(false);
  read_constraint(body, service, request);
  CompletionWriter writer(request, prompts, read_shape(body), service, exchange);
  std::vector<Request> requests;
  for (const RawPrompt& prompt : prompts) {
    requests.emplace_back(request).prompt = prompt.tokens;
    requests.back().images = prompt.images;
  }
  std::vector<Generation> generations = service.engine.submit(std::move(requests));
  if (stream) exchange.open_stream(kEventStream);
  relay(std::move(generations), exchange, service.options.heartbeat, writer);
  writer.finish();
}

}  // namespace

void answer_completion(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  const size_t context_size = service.engine.context_size();
  std::vector<RawPrompt> prompts;
  MediaPrompts media(service);
  for (const Field& prompt : prompts_in(body["prompt"])) {
    const bool has_images = prompt.is_object() && !prompt["multimodal_data"].is_empty();
    prompts.push_back(has_images ? media.read(prompt)
                                 : RawPrompt{read_mixed_prompt(prompt, service)});
    const size_t size = prompts.back().tokens.size();
    // Now, so that a list of prompts stops at the first that is too long.
    if (size > context_size) throw ContextOverflow(size, context_size);
  }
  complete(body, prompts, service, exchange);
}

// Other files go ahead of the prefix, as plain text.
void answer_infill(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  std::string prefix;
  for (const Field& extra : body["input_extra"]) prefix += extra["text"].string() + "\n";
  prefix += body["input_prefix"].string() + body["prompt"].text();
  complete(body, {RawPrompt{infill_prompt(prefix, body["input_suffix"], service)}}, service,
           exchange);
}

}  // namespace lathe::server::llama_server
