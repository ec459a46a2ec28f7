
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "server/body.h"
#include "server/chat_fields.h"
#include "server/embeddings.h"
#include "server/openai/messages.h"
#include "server/openai/response_input.h"
#include "server/raw_prompt.h"
#include "server/request_fields.h"
#include "server/route.h"
#include "server/statistics.h"
#include "text/tokenizer.h"

namespace lathe::server::llama_server {
namespace {

// Each takes some hundreds of bytes to write out.
constexpr size_t kMaxPieces = 1'000'000;

void reply_with_count(Chat chat, const Service& service, Exchange& exchange) {
  const size_t count = preview_chat(std::move(chat), service).request.prompt.size();
  exchange.reply(json_reply({{"object", "response.input_tokens"}, {"input_tokens", count}}));
}

}  // namespace

void answer_tokenize(const Service& service, Exchange& exchange) {
  using Specials = Tokenizer::Specials;
  const Field body = read_body(exchange);
  const Tokenizer& tokenizer = service.engine.tokenizer();
  const bool parses = body["parse_special"].boolean_or(true);
  const Field with_pieces = body["with_pieces"];
  std::vector<Token> tokens =
      tokenize(body["content"], tokenizer, parses ? Specials::kParse : Specials::kAsText);
  if (body["add_special"].boolean_or(false))
    tokens = tokenizer.with_added_tokens(std::move(tokens));
  if (!with_pieces.boolean_or(false)) return exchange.reply(json_reply({{"tokens", tokens}}));

  if (tokens.size() > kMaxPieces) {
    with_pieces.reject(fmt::format("takes at most {} tokens; send less at once", kMaxPieces));
  }
  Json pieces = Json::array();
  for (const Token token : tokens) pieces.push_back(piece_json(token, tokenizer));
  exchange.reply(json_reply({{"tokens", std::move(pieces)}}));
}

void answer_detokenize(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  const std::vector<Token> tokens =
      transformed(body["tokens"], [&](const Field& id) { return read_token(id, service); });
  exchange.reply(json_reply({{"content", service.engine.tokenizer().decode(tokens)}}));
}

void answer_apply_template(const Service& service, Exchange& exchange) {
  const PreparedChat chat = preview_chat(openai::read_chat(read_body(exchange), service), service);
  exchange.reply(json_reply({{"prompt", chat.prompt_text}}));
}

void count_chat(const Service& service, Exchange& exchange) {
  reply_with_count(openai::read_chat(read_body(exchange), service), service, exchange);
}

void count_input(const Service& service, Exchange& exchange) {
  reply_with_count(openai::read_response_input(read_body(exchange), service).chat, service,
                   exchange);
}

void answer_embedding(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  EmbeddingRequest asked =
      read_embedding_request(body, body[body["input"] ? "input" : "content"], service);
  if (!asked.is_pooled()) asked.normalizes = body["normalize"].boolean_or(false);
  if (const Field norm = body["embd_normalize"]) {
    asked.normalizes = norm.integer(-1) == 2;
    norm.expect(asked.normalizes || norm.integer(-1) == -1, "2 for unit length or -1 for none");
  }
  Json results = Json::array();
  for (const Embedded& result : embed(asked, service, exchange)) {
    results.push_back({{"index", results.size()}, {"embedding", result.vectors}});
  }
  exchange.reply(json_reply(results));
}

}  // namespace lathe::server::llama_server
