#pragma once

#include "text/reply/call_format.h"

// Calls in a list, as Python would write them: `[weather(city="Oslo", exact=True)]`.
namespace lathe::reply {

Pattern python_call(Tools tools);
CallReader python_call_reader(Tools tools);
std::string python_call_text(const PastCall& call);

}  // namespace lathe::reply
