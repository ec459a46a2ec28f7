#pragma once

#include <cstddef>
#include <vector>

#include "engine/request.h"
#include "server/fields.h"
#include "server/service.h"

namespace lathe::server {

// What a request for embeddings asks for, in any API.
struct EmbeddingJob {
  Request request;  // all but the prompt
  std::vector<std::vector<Token>> prompts;
  size_t dimensions = 0;
  bool normalizes = true;

  bool is_pooled() const { return request.probe->pooling != Probe::Pooling::kNone; }
  size_t tokens() const;
};

// `input` is one prompt or a list of them. `body` may have `layer`, `loop`, `pooling`, `normalize`,
// `dimensions`, `truncate` and a depth.
EmbeddingJob read_embedding_job(const Field& body, const Field& input, const Service& service);

// One for each prompt.
std::vector<Embedded> embed(const EmbeddingJob& job, const Service& service, Exchange& exchange);

}  // namespace lathe::server
