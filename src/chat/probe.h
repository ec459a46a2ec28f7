#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/chat_template.h"
#include "text/reply/call_format.h"

namespace lathe::chat {

// The text around a list of tools' definitions, which are JSON.
struct DefinitionFrame {
  std::string open;
  std::string between;
  std::string close;
};

// Learns what a template can do by rendering tiny conversations, which says more than its source.
class TemplateProbe {
 public:
  // A model may have another template for chats that have tools.
  TemplateProbe(const ChatTemplate& chat_template, bool with_tools);

  // Whether a message's content must be a list of parts.
  bool needs_parts() const { return needs_parts_; }
  // Whether it refuses or drops even a system message that comes first, at least after a call.
  bool lacks_system() const;
  bool keeps_late_system_in_place() const;
  // Whether it refuses two messages of one role in a row, or an assistant's before any user's.
  bool refuses_repeated_roles() const;
  bool refuses_opening_reply() const;
  // What it writes for an image part; empty if it has no such parts.
  std::string image_text() const;
  // Whether it shows the calls that an assistant has made, in whatever form.
  bool shows_calls() const;
  // Whether it takes a call's arguments only as a string of JSON.
  bool needs_text_arguments() const;
  // Whether it shows only the first call of a message, and does not say so.
  bool drops_later_calls() const;
  // Whether reasoning has a place before a message's calls, and other text beside it has none.
  bool shows_only_reasoning_before_calls() const;
  // Whether it leaves out the calls of a message that has text too.
  bool drops_calls_beside_text() const;
  // Whether it wants a reply between a tool's result and the user's next words.
  bool refuses_user_after_result() const;
  bool refuses_empty_reply() const;
  // Whether it shows reasoning only as a part of a message's content, as Mistral's do.
  bool takes_reasoning_as_part() const;
  bool describes_tools() const;
  // Whether it takes some tools, but not this one.
  bool refuses_tool(const Json& tool) const;
  // What it makes of a result that refers to tools, if it knows such references.
  std::optional<DefinitionFrame> frame_of_found_tools() const;
  bool renders_a_question() const;
  // Null unless it shows calls and their results in a format that lathe reads.
  const reply::CallFormat* format_of_shown_calls() const;
  // Null unless it describes the tools as well.
  const reply::CallFormat* call_format() const;
  bool reasons() const;
  // A prompt under this `reasoning_effort`; empty if the template refuses it.
  std::string render_effort(std::string_view effort) const;

 private:
  Json message(std::string_view role, std::string_view text) const;
  // Empty if the template refuses.
  std::string render(const Json& messages,
                     ChatTemplate::Ending ending = ChatTemplate::Ending::kNewReply) const;
  // A question, a message with a call for each of the `arguments`, and their results.
  Json calling_turns(std::initializer_list<std::string_view> arguments) const;
  std::string render_calls(Json turns) const;
  std::string render_call() const;
  const reply::CallFormat* format_in(std::string_view prompt) const;

  const ChatTemplate& template_;
  Json variables_ = Json::object();
  bool needs_parts_ = false;
};

Json text_part(std::string_view text);

}  // namespace lathe::chat
