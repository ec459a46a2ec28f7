#pragma once

#include "text/reply/call_format.h"

// The parts of Hermes's format that others share.
namespace lathe::reply {

constexpr std::string_view kStrayHermesTags = "</tool_call> <tool_response> </tool_response>";

std::vector<std::string> hermes_markers(Tools tools);
Pattern hermes_call(Tools tools);
std::string write_hermes_calls(std::span<const PastCall> calls, const OwnText& own);
std::string write_hermes_result(std::string_view content, const OwnText& own);

}  // namespace lathe::reply
