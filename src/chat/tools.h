#pragma once

#include "chat/chat.h"
#include "text/reply/syntax.h"

namespace lathe::chat {

class TemplateProbe;

// Sets all that `syntax` says of calls but their format. Of tools with one name, it keeps the
// first, and it drops nulls. Throws `RequestError`.
void read_tools(Chat& chat, reply::Syntax& syntax);

// Gives the model another name for each tool whose own the format cannot write.
void fit_tool_names(Chat& chat, reply::Syntax& syntax);

// Changes each tool that the template cannot describe, as little as will do. Returns whether there
// was any.
bool simplify_refused_tools(Json& tools, const TemplateProbe& probe);

}  // namespace lathe::chat
