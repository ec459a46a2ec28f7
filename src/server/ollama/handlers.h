#pragma once

#include "server/http.h"
#include "server/service.h"

namespace lathe::server::ollama {

void answer_chat(const Service& service, Exchange& exchange);
void answer_generate(const Service& service, Exchange& exchange);
void answer_embed(const Service& service, Exchange& exchange);
// The older route, for one prompt.
void answer_embeddings(const Service& service, Exchange& exchange);

}  // namespace lathe::server::ollama
