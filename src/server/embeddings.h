#pragma once

#include <vector>

#include "engine/embedding/embed.h"
#include "server/fields.h"
#include "server/service.h"

namespace lathe::server {

constexpr size_t kMaxEmbeddingInputs = 2048;

// `input` is one prompt or a list of them. `body` may have `layer`, `loop`, `pooling`, `normalize`,
// `dimensions`, `prompt_name`, `truncate` and a depth.
EmbeddingRequest read_embedding_request(const Field& body, const Field& input,
                                        const Service& service, bool usually_truncates = false);

// Rejects `input` if its document lost tokens.
void require_whole(const Document& document, const Field& input, const Service& service);

// One for each document.
std::vector<Embedded> embed(const EmbeddingRequest& asked, const Service& service,
                            Exchange& exchange);

}  // namespace lathe::server
