// Reranking, in the shape that Cohere, Jina, vLLM and llama-server share, and in that of Hugging
// Face's Text Embeddings Inference, whose requests have `texts`.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/log.h"
#include "base/strings.h"
#include "formats/stored_pooling.h"
#include "server/body.h"
#include "server/embeddings.h"
#include "server/request_fields.h"
#include "server/route.h"

namespace lathe::server {
namespace {

std::vector<std::string_view> read_rerank_texts(const Field& list) {
  list.expect(list.is_array(), "a list of texts");
  if (list.size() > kMaxEmbeddingInputs)
    list.reject(fmt::format("has over {} entries; send fewer", kMaxEmbeddingInputs));
  return transformed(list, [](const Field& entry) -> std::string_view {
    return entry.is_object() ? entry["text"].string() : entry.string();
  });
}

std::vector<size_t> best_first(const std::vector<float>& logits, size_t most) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return logits[a] > logits[b]; });
  order.resize(std::min(order.size(), most));
  return order;
}

}  // namespace

void answer_rerank(const Service& service, Exchange& exchange) {
  const Field body = read_body(exchange);
  if (service.engine.trained_pooling() != StoredPooling::kRank) {
    throw RequestError("model", fmt::format("{} was not trained to rank; use a reranker, such as "
                                            "cross-encoder/ms-marco-MiniLM-L6-v2",
                                            service.options.model_name));
  }
  const DocumentReader& reader = service.engine.documents();
  const bool is_bare = !body["documents"] && body["texts"];
  const Field list = body[is_bare ? "texts" : "documents"];
  const std::vector<std::string_view> texts = read_rerank_texts(list);
  const size_t most = body["top_n"] ? body["top_n"].integer(1) : texts.size();
  const bool gives_logits = body["raw_scores"].boolean_or(reader.stored().scores_are_logits);
  const bool gives_texts = body[is_bare ? "return_text" : "return_documents"].boolean_or(false);

  EmbeddingRequest asked(service.engine);
  asked.request.owner = service.owner;
  asked.request.adapter_scale = read_adapter_scale(body, service);
  asked.documents = reader.read_pairs(body["query"].string(), texts);
  const bool truncates = body["truncate"].boolean_or(true);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (!truncates) require_whole(asked.documents[i], list.at(i), service);
  }
  const size_t tokens = asked.tokens();
  const std::vector<float> logits =
      rank(service.engine, std::move(asked), [&] { require_client(exchange); });
  log::info("ranked {} tokens in {} texts", tokens, texts.size());

  Json results = Json::array();
  for (const size_t index : best_first(logits, most)) {
    const double logit = logits[index];
    Json result = {
        {"index", index},
        {is_bare ? "score" : "relevance_score", gives_logits ? logit : 1 / (1 + std::exp(-logit))}};
    if (gives_texts) (is_bare ? result : result["document"])["text"] = texts[index];
    results.push_back(std::move(result));
  }
  if (is_bare) return exchange.reply(json_reply(results));
  exchange.reply(json_reply({{"id", random_id()},
                             {"object", "list"},
                             {"model", service.options.model_name},
                             {"results", std::move(results)},
                             {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}}));
}

}  // namespace lathe::server
