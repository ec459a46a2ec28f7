#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "text/reply/call_format.h"

// Tools for a model whose template has none that lathe knows, as the text of ordinary turns.
namespace lathe::reply {

const CallFormat& generic_format();

// For the system turn. `tools` are as OpenAI's.
std::string generic_instructions(const Json& tools);
// For an assistant's turn. `arguments` may be a string that is not JSON.
std::string generic_call(const std::string& name, const Json& arguments);
// For a user's turn.
std::string generic_result(std::string_view content);

}  // namespace lathe::reply
