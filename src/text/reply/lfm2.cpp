// LFM2 and LFM2.5. Only some of their templates show calls:
//
//   <|tool_call_start|>[weather(city="Oslo"), now()]<|tool_call_end|>

#include <fmt/ranges.h>

#include "base/strings.h"
#include "text/reply/json_calls.h"
#include "text/reply/python_calls.h"

namespace lathe::reply {
namespace {

constexpr std::string_view kLfmCallsOpen = "<|tool_call_start|>";
constexpr std::string_view kLfmCallsClose = "<|tool_call_end|>";
constexpr Markup kLfmMarkup{.own_markers = "<|tool_call_start|> <|tool_call_end|>"};

std::string write_lfm_calls(std::span<const PastCall> calls, const OwnText& own) {
  return fmt::format("{}[{}]{}", own(kLfmCallsOpen),
                     fmt::join(transformed(calls, python_call_text), ", "), own(kLfmCallsClose));
}

}  // namespace

constexpr CallFormat kLfm2Format{
    .name = "lfm2",
    .recognizes =
        [](std::string_view prompt) { return contains(prompt, "<|tool_call_start|>[probe("); },
    .markers = [](Tools) { return std::vector{std::string(kLfmCallsOpen)}; },
    .call = python_call,
    .reader = python_call_reader,
    .is_list = true,
    .calls_open = kLfmCallsOpen,
    .calls_close = kLfmCallsClose,
    .markup = kLfmMarkup,
    .reserved_bytes = "(,",
    .needs_results_in_order = true,
    .instructions = [](const Json& tools,
                       const OwnText&) { return "List of tools: " + dump_spaced_json(tools); },
    .suits = [](std::string_view,
                const HasMarker& has_marker) { return has_own_markers(kLfmMarkup, has_marker); },
    .write_calls = write_lfm_calls};

}  // namespace lathe::reply
