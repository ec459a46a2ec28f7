#include <nlohmann/json.hpp>

#include "server/body.h"
#include "server/embeddings.h"
#include "server/ollama/reply.h"
#include "server/route.h"

namespace lathe::server::ollama {
namespace {

EmbeddingRequest read_pooled_request(const Field& body, const Field& input,
                                     const Service& service) {
  EmbeddingRequest asked = read_embedding_request(body, input, service, /*usually_truncates=*/true);
  if (!asked.is_pooled())
    body["pooling"].reject("must be mean, cls or last; /v1/embeddings takes none");
  return asked;
}

}  // namespace

void answer_embed(const Service& service, Exchange& exchange) {
  const auto start = std::chrono::steady_clock::now();
  const Field body = with_options(read_body(exchange));
  Json reply = {{"model", tagged_name(service)}, {"embeddings", Json::array()}};
  // No input only asks for the model to be loaded.
  if (!body["input"].is_empty()) {
    EmbeddingRequest asked = read_pooled_request(body, body["input"], service);
    asked.normalizes = body["normalize"].boolean_or(true);
    for (const Embedded& result : embed(asked, service, exchange)) {
      reply["embeddings"].push_back(result.vectors.at(0));
    }
    reply["prompt_eval_count"] = asked.tokens();
  }
  reply["load_duration"] = 0;
  reply["total_duration"] = nanoseconds_since(start);
  exchange.reply(json_reply(reply));
}

void answer_embeddings(const Service& service, Exchange& exchange) {
  const Field body = with_options(read_body(exchange));
  std::vector<float> vector;
  if (!body["prompt"].text().empty()) {
    EmbeddingRequest asked = read_pooled_request(body, body["prompt"], service);
    asked.normalizes = body["normalize"].boolean_or(false);
    vector = embed(asked, service, exchange).at(0).vectors.at(0);
  }
  exchange.reply(json_reply({{"embedding", vector}}));
}

}  // namespace lathe::server::ollama
