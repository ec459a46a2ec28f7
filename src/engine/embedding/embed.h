#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/embedding/documents.h"
#include "engine/engine.h"

// Lists of documents to vectors or scores. `poll` is called often meanwhile, and may throw to give
// up.
namespace lathe {

struct EmbeddingRequest {
  // As the model's files say. A model that was not trained to embed is pooled by the mean.
  explicit EmbeddingRequest(const Engine& engine);

  Request request;  // with a state query, and all else but the prompt
  std::vector<Document> documents;
  bool takes_pooled_head = true;
  size_t dimensions;  // leading values to keep
  bool normalizes;

  bool is_pooled() const { return request.state_query->pooling != StateQuery::Pooling::kNone; }
  size_t tokens() const;
};

// One for each document.
std::vector<Embedded> embed(Engine& engine, const EmbeddingRequest& asked,
                            const std::function<void()>& poll);

// A reranker's logit for each document, which is a pair.
std::vector<float> rank(Engine& engine, EmbeddingRequest asked, const std::function<void()>& poll);

}  // namespace lathe
