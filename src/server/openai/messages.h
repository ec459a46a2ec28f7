#pragma once

#include "base/json.h"
#include "server/fields.h"

namespace lathe::server::openai {

// Checks a chat's messages and puts them into the shape that `set_chat_prompt` takes.
Json read_messages(const Field& messages);

}  // namespace lathe::server::openai
