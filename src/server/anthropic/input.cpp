#include "server/anthropic/input.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "server/chat_fields.h"
#include "server/content.h"

namespace lathe::server::anthropic {
namespace {

// Tools with `defer_loading` are left out of the prompt's list. Each is defined in the result that
// refers to it, and can be called from then on, so finding one changes nothing before that result.
class DeclaredTools {
 public:
  explicit DeclaredTools(const Field& body) {
    body["mcp_servers"].refuse("is not supported: the server connects to nothing");
    bool must_list_all = false;
    for (const Field& tool : body["tools"]) {
      // Anthropic's server would run this search itself.
      if (tool["type"].text().starts_with("tool_search_tool")) {
        must_list_all = true;
        continue;
      }
      if (tool["type"] && !tool["type"].equals("custom")) {
        tool["type"].reject("is one of Anthropic's own tools; only custom tools are supported");
      }
      const std::string& name = tool["name"].string();
      by_name_.emplace(name, tools_.size());
      tools_.push_back(
          {tool_json(name, tool, tool["input_schema"]),
           !tool["defer_loading"].boolean_or(false) || body["tool_choice"]["name"].equals(name)});
    }
    if (must_list_all || std::ranges::none_of(tools_, &Entry::is_listed)) {
      for (Entry& tool : tools_) tool.is_listed = true;
    }
  }

  // The text for a `tool_reference`, in the form that Claude Code's search promises the model.
  std::string load(const std::string& name) {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return fmt::format("[The tool {} is no longer available]", name);
    Entry& tool = tools_[found->second];
    // Each definition is written once, so that short references cannot make a huge prompt.
    if (std::exchange(tool.is_loaded, true)) return fmt::format("[{} is defined above]", name);
    return fmt::format("<function>{}</function>", dump_json(tool.json["function"]));
  }

  Json callable() && {
    Json tools = Json::array();
    for (Entry& tool : tools_) {
      if (!tool.is_listed) tool.json["defer_loading"] = true;
      if (tool.is_listed || tool.is_loaded) tools.push_back(std::move(tool.json));
    }
    return tools;
  }

 private:
  struct Entry {
    Json json;
    bool is_listed;
    bool is_loaded = false;
  };

  std::vector<Entry> tools_;
  std::map<std::string, size_t> by_name_;
};

void read_block(const Field& block, Content& content) {
  const std::string& type = block["type"].string();
  if (type == "text") return content.add_text(block["text"].string());
  if (type != "image" && type != "document") return content.add_unsupported(block, type);
  const Field source = block["source"];
  if (source["type"].equals("text")) return content.add_text(source["data"].string());
  if (type == "document") return content.add_unsupported(block, type);
  if (source["type"].equals("url")) return content.add_image_url(source["url"]);
  if (source["type"].equals("file")) return content.add_image_url(source["file_id"]);
  content.add_image_data(source["data"]);
}

void read_blocks(const Field& blocks, Content& content) {
  if (blocks.is_string()) return content.add_text(blocks.string());
  for (const Field& block : blocks) read_block(block, content);
}

Json read_tool_result(const Field& block, Chat& chat, DeclaredTools& tools) {
  Content content(chat, "tool");
  if (block["is_error"].boolean_or(false)) content.add_text("The tool failed:");
  const Field parts = block["content"];
  if (parts.is_array()) {
    for (const Field& part : parts) {
      if (part["type"].equals("tool_reference")) {
        content.add_text(tools.load(part["tool_name"].string()));
      } else {
        read_block(part, content);
      }
    }
  } else {
    read_blocks(parts, content);
  }
  Json message = content.take_message();
  message["tool_call_id"] = block["tool_use_id"].string();
  return message;
}

// What only Anthropic's server can read or have run, in a history that began there.
bool is_anthropics_own(std::string_view type) {
  return type == "redacted_thinking" || type == "server_tool_use" || type.ends_with("_tool_result");
}

// Tool results are messages of their own in a chat, ahead of the rest of the user's turn.
void read_message(const Field& message, Chat& chat, DeclaredTools& tools) {
  Content content(chat, read_role(message["role"]));
  const Field blocks = message["content"];
  if (blocks.is_string()) {
    content.add_text(blocks.string());
    return chat.messages.push_back(content.take_message());
  }
  blocks.expect(blocks.is_array(), "a string or a list of blocks");
  std::string reasoning;
  Json calls = Json::array();
  bool has_results = false;
  for (const Field& block : blocks) {
    const Field type = block["type"];
    if (type.equals("thinking")) {
      reasoning += block["thinking"].string();
    } else if (type.equals("tool_use")) {
      calls.push_back(call_json(block["id"], block["name"].string(), block["input"]));
    } else if (type.equals("tool_result")) {
      chat.messages.push_back(read_tool_result(block, chat, tools));
      has_results = true;
    } else if (!is_anthropics_own(type.text())) {
      read_block(block, content);
    }
  }
  if (has_results && content.empty()) return;
  Json result = content.take_message();
  if (!reasoning.empty()) result["reasoning_content"] = reasoning;
  if (!calls.empty()) result["tool_calls"] = std::move(calls);
  chat.messages.push_back(std::move(result));
}

ToolChoice read_tool_choice(const Field& choice) {
  const Field type = choice["type"];
  if (!choice || type.equals("auto")) return {ToolChoice::Kind::kAuto, {}};
  if (type.equals("none")) return {ToolChoice::Kind::kNone, {}};
  if (type.equals("any")) return {ToolChoice::Kind::kRequired, {}};
  if (type.equals("tool")) return {ToolChoice::Kind::kNamed, choice["name"].string()};
  type.reject("must be auto, none, any or tool");
}

}  // namespace

Chat read_chat(const Field& body, const Service& service) {
  Chat chat = begin_chat(body, service);
  Content system(chat, "system");
  read_blocks(body["system"], system);
  if (!body["system"].is_empty()) chat.messages.push_back(system.take_message());
  const Field messages = body["messages"];
  if (messages.size() == 0) messages.reject("must hold at least one message");
  DeclaredTools tools(body);
  for (const Field& message : messages) read_message(message, chat, tools);

  chat.tools = std::move(tools).callable();
  chat.tool_choice = read_tool_choice(body["tool_choice"]);
  chat.parallel_tool_calls &= !body["tool_choice"]["disable_parallel_tool_use"].boolean_or(false);
  return chat;
}

}  // namespace lathe::server::anthropic
