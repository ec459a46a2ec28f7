#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "server/body.h"
#include "server/openai/reply.h"
#include "server/output_format.h"
#include "server/raw_prompt.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/statistics.h"
#include "text/tokenizer.h"

namespace lathe::server::openai {
namespace {

Prompt read_prompt(const Field& field, const Field& suffix, Request request, bool echo,
                   const Service& service) {
  request.prompt = suffix.is_empty() ? read_mixed_prompt(field, service)
                                     : infill_prompt(field.string(), suffix, service);
  // Now, so that a list of prompts stops at the first that is too long.
  validate(request, service.engine.vocabulary_size(), service.engine.context_size());

  Prompt prompt{std::move(request), std::nullopt, {}};
  if (echo && field.is_string()) prompt.echo = field.string();
  if (echo && !field.is_string()) {
    prompt.echo = utf8::repair(service.engine.tokenizer().decode(prompt.request.prompt));
  }
  return prompt;
}

// Part of a character is spelled as OpenAI spells it, which keeps such tokens apart as keys.
std::string token_name(Token token, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(token);
  if (utf8::is_well_formed(piece)) return std::string(piece);
  std::string name = "bytes:";
  for (const char byte : piece) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

// The likeliest tokens, and the chosen one if it is not among them.
Json alternatives_json(const TokenScore& score, const Tokenizer& tokenizer) {
  Json alternatives = Json::object();
  const auto add = [&](const TokenLogprob& entry) {
    alternatives.emplace(token_name(entry.token, tokenizer), finite_logprob(entry.logprob));
  };
  for (const TokenLogprob& entry : score.top) add(entry);
  add(score.chosen);
  return alternatives;
}

Json write_text_logprobs(const std::vector<ScoredToken>& tokens, const Tokenizer& tokenizer) {
  Json arrays = {{"tokens", Json::array()},
                 {"token_logprobs", Json::array()},
                 {"top_logprobs", Json::array()},
                 {"text_offset", Json::array()}};
  for (const auto& [token, score, offset] : tokens) {
    arrays["tokens"].push_back(token_name(token, tokenizer));
    arrays["token_logprobs"].push_back(score ? Json(finite_logprob(score->chosen.logprob))
                                             : Json());
    arrays["top_logprobs"].push_back(score ? alternatives_json(*score, tokenizer) : Json());
    arrays["text_offset"].push_back(offset);
  }
  return arrays;
}

void write_plain_text(const Part& part, PartKind /*kind*/, Json& choice) {
  choice["text"] = part.text;
}

constexpr ReplyFormat kTextFormat{"cmpl-", "text_completion", "text_completion", write_plain_text,
                                  write_text_logprobs};

Completion read_text_completion(const Field& body, const Service& service) {
  Completion completion = read_completion(body);
  Request request = read_request(
      body,
      {.choices = true, .logprobs = true, .counts_logprobs = true, .echo = true, .suffix = true},
      service);
  read_constraint(body, service, request);
  const bool echo = body["echo"].boolean_or(false);
  if (echo) body["suffix"].refuse("cannot be combined with echo");
  request.score_prompt = echo && request.top_logprobs;
  for (const Field& prompt :
       split_prompts(body["prompt"], kMaxChoices / completion.choices_per_prompt)) {
    completion.prompts.push_back(read_prompt(prompt, body["suffix"], request, echo, service));
  }
  return completion;
}

}  // namespace

void complete_text(const Service& service, Exchange& exchange) {
  const Completion completion = read_text_completion(read_body(exchange), service);
  run_completion(completion, kTextFormat, service, exchange);
}

}  // namespace lathe::server::openai
