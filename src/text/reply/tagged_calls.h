#pragma once

#include "text/grammar/call_tags.h"
#include "text/reply/call_format.h"

namespace lathe::reply {

using grammar::CallTags;

// One tool's name, then `name_close`, then its arguments.
Pattern tagged_call(Tools tools, std::string_view name_close, const grammar::TaggedTexts& texts);

CallReader tagged_call_reader(Tools tools, const CallTags& tags);

}  // namespace lathe::reply
