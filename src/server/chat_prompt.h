#pragma once

#include "base/json.h"
#include "engine/engine.h"

namespace lathe::server {

// Sets the request's prompt from messages in the shape that templates expect, each with a string
// `role` and `content`. A final assistant message with no tool calls is a prefix to continue.
// Throws `RequestError` if the model has no template or the template refuses.
void set_chat_prompt(const Engine& engine, Json messages, const Json& variables, Request& request);

}  // namespace lathe::server
