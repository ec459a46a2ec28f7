#include "chat/deferred_tools.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/json_members.h"
#include "chat/probe.h"
#include "text/reply/json_calls.h"

namespace lathe::chat {
namespace {

bool is_deferred(const Json& tool) { return tool.contains("defer_loading"); }
bool is_reference(const Json& part) { return member_of(part, "type") == "tool_reference"; }
std::string name_of(const Json& tool) { return text_in(member_of(tool, "function"), "name"); }

// The template's own, or else the one that Claude Code's search promises the model.
DefinitionFrame frame_of(const ChatTemplate& chat_template, SecretMarkers& secrets) {
  std::optional<DefinitionFrame> frame = TemplateProbe(chat_template, true).frame_of_found_tools();
  if (!frame) return {"<function>", "</function>\n<function>", "</function>"};
  for (std::string* text : {&frame->open, &frame->between, &frame->close}) {
    *text = secrets.carry(*text);
  }
  return *frame;
}

class Definitions {
 public:
  Definitions(const Json& tools, const ChatTemplate& chat_template, SecretMarkers& secrets)
      : template_(chat_template), secrets_(secrets) {
    for (const Json& tool : tools) functions_.emplace(name_of(tool), &member_of(tool, "function"));
  }

  bool has_written(const std::string& name) const { return written_.contains(name); }

  // Neighbouring references share a frame.
  Json written_into(Json parts) {
    Json written = Json::array();
    for (Json& part : parts) {
      if (is_reference(part)) {
        const std::string name = text_in(part, "name");
        const auto found = functions_.find(name);
        // Each is defined once, so that short references cannot make a huge prompt.
        if (found != functions_.end() && written_.insert(name).second) {
          pending_.push_back(reply::dump_spaced_json(*found->second));
          continue;
        }
        part = text_part(found == functions_.end()
                             ? fmt::format("[The tool {} is no longer available]", name)
                             : fmt::format("[{} is defined above]", name));
      }
      flush_into(written);
      written.push_back(std::move(part));
    }
    flush_into(written);
    return written;
  }

 private:
  void flush_into(Json& parts) {
    if (pending_.empty()) return;
    if (!frame_) frame_ = frame_of(template_, secrets_);
    parts.push_back(text_part(
        fmt::format("{}{}{}", frame_->open, fmt::join(pending_, frame_->between), frame_->close)));
    pending_.clear();
  }

  const ChatTemplate& template_;
  SecretMarkers& secrets_;
  std::map<std::string, const Json*> functions_;
  std::set<std::string> written_;
  std::vector<std::string> pending_;
  std::optional<DefinitionFrame> frame_;
};

}  // namespace

void define_found_tools(Chat& chat, const ChatTemplate& chat_template, SecretMarkers& secrets) {
  const bool can_search = !std::ranges::all_of(chat.tools, is_deferred);
  for (Json& tool : chat.tools) {
    if (is_deferred(tool) && (!can_search || name_of(tool) == chat.tool_choice.name)) {
      tool.erase("defer_loading");
    }
  }
  Definitions definitions(chat.tools, chat_template, secrets);
  for (Json& message : chat.messages) {
    Json& content = message["content"];
    if (content.is_array()) content = definitions.written_into(std::move(content));
  }
  for (Json& tool : chat.tools) {
    if (is_deferred(tool) && !definitions.has_written(name_of(tool))) tool = nullptr;
  }
}

Json listed_tools(const Json& tools) {
  Json listed = Json::array();
  for (const Json& tool : tools) {
    if (!is_deferred(tool)) listed.push_back(tool);
  }
  return listed;
}

}  // namespace lathe::chat
