#pragma once

#include "chat/chat.h"
#include "chat/secrets.h"

// A deferred tool is left out of the prompt's list. It is defined in the result that refers to it,
// and can be called from then on, so finding one changes nothing before that result.
namespace lathe::chat {

// Turns each reference into text. A deferred tool that none names becomes null, which keeps the
// request's numbering for errors.
void define_found_tools(Chat& chat, const ChatTemplate& chat_template, SecretMarkers& secrets);

// Those that the prompt lists at its start.
Json listed_tools(const Json& tools);

}  // namespace lathe::chat
