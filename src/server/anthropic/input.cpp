#include "server/anthropic/input.h"

#include <utility>

#include "server/chat_fields.h"
#include "server/content.h"

namespace lathe::server::anthropic {
namespace {

// Anthropic's server would run this search itself. Nothing here does, so then no tool is deferred.
bool is_hosted_search(const Field& tool) {
  return tool["type"].text().starts_with("tool_search_tool");
}

Json read_custom_tools(const Field& body) {
  body["mcp_servers"].refuse("is not supported: the server connects to nothing");
  const Field given = body["tools"];
  bool defers = true;
  for (const Field& tool : given) defers &= !is_hosted_search(tool);
  Json tools = Json::array();
  for (const Field& tool : given) {
    if (is_hosted_search(tool)) continue;
    if (tool["type"] && !tool["type"].equals("custom")) {
      tool["type"].reject("is one of Anthropic's own tools; only custom tools are supported");
    }
    tools.push_back(tool_json(tool["name"].string(), tool, tool["input_schema"]));
    if (tool["defer_loading"].boolean_or(false) && defers) tools.back()["defer_loading"] = true;
  }
  return tools;
}

void read_block(const Field& block, Content& content) {
  const std::string& type = block["type"].string();
  if (type == "text") return content.add_text(block["text"].string());
  if (type == "tool_reference") return content.add_tool_reference(block["tool_name"]);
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

Json read_tool_result(const Field& block, Chat& chat) {
  Content content(chat, "tool");
  if (block["is_error"].boolean_or(false)) content.add_text("The tool failed:");
  read_blocks(block["content"], content);
  Json message = content.take_message();
  message["tool_call_id"] = block["tool_use_id"].string();
  return message;
}

// What only Anthropic's server can read or have run, in a history that began there.
bool is_anthropics_own(std::string_view type) {
  return type == "redacted_thinking" || type == "server_tool_use" || type.ends_with("_tool_result");
}

// Tool results are messages of their own in a chat, ahead of the rest of the user's turn.
void read_message(const Field& message, Chat& chat) {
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
      chat.messages.push_back(read_tool_result(block, chat));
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
  for (const Field& message : messages) read_message(message, chat);

  chat.tools = read_custom_tools(body);
  chat.tool_choice = read_tool_choice(body["tool_choice"]);
  chat.parallel_tool_calls &= !body["tool_choice"]["disable_parallel_tool_use"].boolean_or(false);
  return chat;
}

}  // namespace lathe::server::anthropic
