#pragma once

#include <optional>
#include <string_view>

#include "chat/chat.h"
#include "text/marked_text.h"
#include "text/reply/syntax.h"

namespace lathe::chat {

// Gathers the ways to switch reasoning into `chat.reasoning`, and tells the template. An effort
// that the template does not know becomes the nearest that it does.
void set_reasoning_variables(Chat& chat, const ChatTemplate& chat_template);

// Tells `syntax`, which has its framing and its tools, how a new reply to the prompt may begin. If
// reasoning is off and the template has not seen to that, goes past it in the prompt.
void begin_reply(const Chat& chat, const ChatModel& model, MarkedText& prompt,
                 reply::Syntax& syntax);
// The same for a reply that continues `prefix`, with which the prompt ends.
void continue_reply(const MarkedText& prompt, std::string_view prefix, reply::Syntax& syntax);

// What tells the engine where the answer begins.
std::optional<ReasoningTags> reasoning_tags(const reply::Syntax& syntax);

}  // namespace lathe::chat
