#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/reply/call_format.h"

// Changes that fit a conversation to a template. Each message's `content` is a string by now.
namespace lathe::chat {

class TemplateProbe;

// Claude Code sends a line that differs in every request, which would defeat the prefix cache.
void drop_billing_header(Json& messages);
// Templates iterate over a call's arguments. Malformed ones stay a string.
void parse_arguments(Json& messages);
bool has_tool_turns(const Json& messages);

// Reasoning that was left in an earlier answer goes back to its own field.
void separate_inline_reasoning(Json& messages);
// Where the template would silently drop or misplace part of a message with calls.
void fit_calling_turns(Json& messages, const TemplateProbe& probe);
// For models that tell which result is whose by its place, or by ids of their own making.
void order_results(Json& messages);
void rename_calls(Json& messages, std::string (*call_id)(std::string_view name, size_t number));

// Adds to the system message that opens the conversation, or makes one.
void add_instructions(Json& messages, const std::string& text);
// A system message that the template would refuse, move or drop becomes a user's text in its place.
void place_system_messages(Json& messages, const TemplateProbe& probe);

// For templates that want the user and the assistant to take turns, and the user to begin.
void join_repeated_roles(Json& messages);
void open_with_user(Json& messages);
void drop_empty_replies(Json& messages);
void join_user_to_result(Json& messages);

// A model once wrote the calls and the client will keep resending them, so these give a template
// that refuses them another try.
void write_arguments_as_text(Json& messages);
void wrap_malformed_arguments(Json& messages);
void give_each_call_a_turn(Json& messages);
void write_tool_turns_generically(Json& messages);

enum class Progress { kNoResults, kHasResults, kLooping };  // since the user last spoke
// For a template that shows no calls.
Progress write_tool_turns_as_text(Json& messages, const reply::CallFormat& format,
                                  const reply::OwnText& own, const reply::Advice& advice);
// Whether a user's message begins with results that were written so.
bool holds_results(const Json& message);

// This one comes last, since `content` is a list of parts after it.
void write_reasoning_as_parts(Json& messages);

}  // namespace lathe::chat
