#pragma once

#include <string>

#include "chat/chat.h"
#include "server/fields.h"
#include "server/service.h"

// The parts of a `Chat` that the APIs spell alike.
namespace lathe::server {

// Throws if the options' template variables are not ones that a request could give.
Chat default_chat(const ServiceOptions& options);
// A chat with no messages or tools yet: the server's defaults, then what the body says of
// reasoning, the template and the answer's schema, under the names of any API.
Chat begin_chat(const Field& body, const Service& service);

// `prepare_chat`, once the chat has the model's system prompt and opening messages.
PreparedChat prepare_served_chat(const Service& service, Chat chat, Request request);
// For the routes that only show or count a prompt, which may then be longer than the context.
PreparedChat preview_chat(Chat chat, const Service& service);

// In any letter case, and with `developer` as `system`.
std::string read_role(const Field& role);

// A tool for `Chat::tools`, from an object that may have `description` and `strict`.
Json tool_json(const std::string& name, const Field& tool, const Field& parameters);
// A list of {"type": "function", "function": {...}}.
Json read_tools(const Field& tools);

// An entry of a message's `tool_calls`. `id` may be absent, and `prepare_chat` makes what it can of
// the arguments.
Json call_json(const Field& id, const std::string& name, const Field& arguments);
// A list of {"id": ..., "function": {"name": ..., "arguments": ...}}.
Json read_tool_calls(const Field& calls);

}  // namespace lathe::server
