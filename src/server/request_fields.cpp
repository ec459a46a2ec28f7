#include "server/request_fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <variant>

#include "server/sampling_fields.h"

namespace lathe::server {
namespace {

// What Ollama's clients send for "until the context is full".
constexpr int64_t kFillContext = -2;

// A later name wins over an earlier one.
void read_limit(const Field& body, Request& request) {
  for (const std::string_view name :
       {"n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"}) {
    if (!body[name]) continue;
    const int64_t limit = body[name].integer(name == "num_predict" ? kFillContext : kUnset);
    if (limit >= 0) request.max_tokens = limit;
  }
}

void read_stops(const Field& body, const Service& service, Request& request) {
  std::vector<std::string> own;
  const auto add = [&](const Field& stop) {
    if (!stop.string().empty()) own.push_back(stop.string());
  };
  for (const Field& stops : {body["stop"], body["stop_sequences"]}) {
    if (stops.is_string()) {
      add(stops);
      continue;
    }
    stops.expect(!stops || stops.is_array(), "a string or a list of strings");
    for (const Field& stop : stops) add(stop);
  }
  if (!own.empty()) request.stop = std::move(own);
  const Field ids = body["stop_token_ids"];
  if (ids && ids.size() > kMaxStopStrings) {
    ids.reject(fmt::format("takes at most {} tokens", kMaxStopStrings));
  }
  for (const Field& id : ids) request.stop_tokens.push_back(read_token(id, service));
}

std::optional<size_t> read_top_logprobs(const Field& body, const Offers& offers) {
  const auto count_of = [](const Field& count) -> size_t {
    return count ? count.integer(0, kMaxTopLogprobs) : 0;
  };
  const Field logprobs = body["logprobs"];
  const size_t count = std::max(count_of(body["top_logprobs"]), count_of(body["n_probs"]));
  if (logprobs && offers.counts_logprobs) return std::max(count, count_of(logprobs));
  if (logprobs.boolean_or(false) || count_of(body["n_probs"]) > 0) return count;
  if (count > 0) body["top_logprobs"].reject("needs logprobs to be true");
  return std::nullopt;
}

// A field that would change the reply, unless it has the value that switches it off.
struct Unhonoured {
  const char* name;
  std::variant<std::monostate, bool, double> off = {};  // any that is empty or false, or this
  const char* remedy = "leave it out";
  bool Offers::*offered = nullptr;  // if some routes honour it
};

constexpr const char* kUseCompletions = "/v1/chat/completions and /v1/completions take it";

constexpr Unhonoured kUnhonoured[] = {
    {"n", 1.0, kUseCompletions, &Offers::choices},
    {"n_cmpl", 1.0, "/v1/completions takes n", &Offers::choices},
    {"best_of", 1.0, "/v1/completions takes n", &Offers::choices},
    {"logprobs", 0.0, kUseCompletions, &Offers::logprobs},
    {"top_logprobs", 0.0, kUseCompletions, &Offers::logprobs},
    {"n_probs", 0.0, kUseCompletions, &Offers::logprobs},
    {"echo", {}, "/v1/completions takes it", &Offers::echo},
    {"suffix", {}, "/v1/completions takes it", &Offers::suffix},
    {"tools", {}, "the chat routes take it", &Offers::tools},

    {"structural_tag", {}, "give a grammar instead"},

    {"tfs_z", 1.0},
    {"top_a", 0.0},
    {"dynatemp_range", 0.0},
    {"use_beam_search"},
    {"length_penalty", 1.0},
    {"min_tokens", 0.0},
    {"bad_words", {}, "ban their tokens with logit_bias"},
    {"allowed_token_ids", {}, "ban the others with logit_bias"},
    {"logits_processors"},

    {"chat_template", {}, "start the server with --chat-template-file"},
    {"documents", {}, "put it in chat_template_kwargs"},
    {"image_data", {}, "send images in a chat"},
    {"truncate_prompt_tokens", {}, "shorten the prompt, which is never cut"},
    {"prompt_logprobs", {}, "give /v1/completions echo and logprobs"},
    {"include_stop_str_in_output"},
    {"skip_special_tokens", true},
    {"post_sampling_probs", {}, "/completion takes it", &Offers::llama_server_reply},
    {"response_fields", {}, "/completion takes it", &Offers::llama_server_reply},
};

bool is_off(const Field& field, const Unhonoured& rule) {
  if (field.is_empty()) return true;
  if (const bool* off = std::get_if<bool>(&rule.off)) return field.json() == *off;
  const double* off = std::get_if<double>(&rule.off);
  return field.json() == false || (off != nullptr && field.json() == *off);
}

void refuse_unhonoured(const Field& body, const Offers& offers) {
  for (const Unhonoured& rule : kUnhonoured) {
    const bool is_offered_elsewhere = rule.offered != nullptr;
    if ((is_offered_elsewhere && offers.*rule.offered) || is_off(body[rule.name], rule)) continue;
    body[rule.name].reject(
        fmt::format("is not supported{}; {}", is_offered_elsewhere ? " here" : "", rule.remedy));
  }
  // llama.cpp switches these off with any value that is not positive.
  for (const char* name : {"top_n_sigma", "adaptive_target"}) {
    if (body[name].number_or(0) > 0) body[name].reject("is not supported; leave it out");
  }
  if (body["min_keep"].number_or(0) > 1) body["min_keep"].reject("is not supported; leave it out");
}

}  // namespace

Request read_request(const Field& body, const Offers& offers, const Service& service) {
  refuse_unhonoured(body, offers);
  Request request = service.options.defaults;
  request.owner = service.owner;
  request.sampling = read_sampling(body, service);
  read_limit(body, request);
  read_stops(body, service, request);
  if (offers.logprobs) request.top_logprobs = read_top_logprobs(body, offers);
  request.ignore_eos = body["ignore_eos"].boolean_or(request.ignore_eos);
  request.reuse_prefix = body["cache_prompt"].boolean_or(request.reuse_prefix);
  request.reports_progress = body["return_progress"].boolean_or(false);
  read_depth(body, request);
  request.adapter_scale = read_adapter_scale(body, service);
  return request;
}

void read_depth(const Field& body, Request& request) {
  if (const Field loops = body["loops"]) request.loops = loops.integer(1);
  if (const Field threshold = body["exit_threshold"]) request.exit_threshold = threshold.number();
}

float read_adapter_list(const Field& list, const Service& service) {
  if (service.options.adapter_file.empty()) {
    list.refuse("needs an adapter; start the server with --lora");
    return 1;
  }
  list.expect(list.size() <= 1, "a list of at most one adapter, since the model has one");
  if (list.size() == 0) return 0;
  const Field entry = list.at(0);
  entry["id"].expect(entry["id"].integer(0) == 0, "0, since the model has one adapter");
  const float scale = entry["scale"].number();
  entry["scale"].expect(std::abs(scale) <= kMaxAdapterScale,
                        fmt::format("from -{0} to {0}", kMaxAdapterScale));
  return scale;
}

float read_adapter_scale(const Field& body, const Service& service) {
  const Field list = body["lora"];
  if (list.is_empty() || list.json() == false) return service.adapter_scale();
  return read_adapter_list(list, service);
}

Token read_token(const Field& id, const Service& service) {
  const auto last = static_cast<int64_t>(service.engine.vocabulary_size()) - 1;
  return static_cast<Token>(id.integer(0, last));
}

}  // namespace lathe::server
