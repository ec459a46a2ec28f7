#pragma once

#include <span>

#include "server/route.h"

// OpenAI's API, with llama.cpp's additions.
namespace lathe::server::openai {

std::span<const Route> routes();

// As the reply, or as the last event if a stream is open.
void send_error(Exchange& exchange, const ApiError& error);

}  // namespace lathe::server::openai
