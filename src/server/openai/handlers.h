#pragma once

#include "server/http.h"
#include "server/service.h"

namespace lathe::server::openai {

void complete_chat(const Service& service, Exchange& exchange);
void complete_text(const Service& service, Exchange& exchange);
void create_embeddings(const Service& service, Exchange& exchange);
// Ends its own stream with a failure before it throws.
void create_response(const Service& service, Exchange& exchange);

}  // namespace lathe::server::openai
