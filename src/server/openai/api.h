#pragma once

#include "server/api_error.h"
#include "server/http.h"
#include "server/service.h"

// OpenAI's API, with llama.cpp's additions.
namespace lathe::server::openai {

void list_models(const Service& service, Exchange& exchange);
void complete_chat(const Service& service, Exchange& exchange);
void complete_text(const Service& service, Exchange& exchange);

// As the reply, or as the last event if a stream is open.
void send_error(Exchange& exchange, const ApiError& error);

}  // namespace lathe::server::openai
