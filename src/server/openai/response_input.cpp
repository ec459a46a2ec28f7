#include "server/openai/response_input.h"

#include "base/json_members.h"
#include "base/strings.h"
#include "server/chat_fields.h"
#include "server/openai/messages.h"

namespace lathe::server::openai {
namespace {

void refuse_state(const Field& body) {
  constexpr std::string_view kStateless =
      "is not supported: the server stores nothing, so send the whole input";
  for (const char* name : {"previous_response_id", "conversation", "background"}) {
    body[name].refuse(kStateless);
  }
  if (body["prompt"].is_object()) body["prompt"].refuse(kStateless);
  if (body["truncation"].equals("auto")) {
    body["truncation"].reject("must be disabled: a prompt is never cut");
  }
}

std::string flat_name(const std::string& group, const std::string& name) {
  return group.empty() || group.ends_with("__") ? group + name : group + "__" + name;
}

// A grammar for the text is shown to the model, but not enforced.
Json custom_tool_json(const std::string& name, const Field& tool) {
  Json input = {{"type", "string"}};
  if (const Field grammar = tool["format"]["definition"]) {
    input["description"] = "Text in this grammar:\n" + grammar.string();
  }
  const Json parameters = {
      {"type", "object"}, {"properties", {{"input", input}}}, {"required", Json::array({"input"})}};
  return tool_json(name, tool, Field(parameters));
}

// Any other type is a tool that OpenAI would run itself, which Codex offers to every server.
void read_response_tool(const Field& tool, const std::string& group, ResponseInput& input) {
  const bool is_custom = tool["type"].string() == "custom";
  if (!is_custom && !tool["type"].equals("function")) return;
  const std::string name = flat_name(group, tool["name"].string());
  input.tools[name] = {tool["name"].string(), group, is_custom};
  input.chat.tools.push_back(is_custom ? custom_tool_json(name, tool)
                                       : tool_json(name, tool, tool["parameters"]));
}

void read_response_tools(const Field& tools, ResponseInput& input) {
  for (const Field& tool : tools) {
    if (!tool["type"].equals("namespace")) {
      read_response_tool(tool, "", input);
      continue;
    }
    for (const Field& member : tool["tools"]) {
      read_response_tool(member, tool["name"].string(), input);
    }
  }
}

// Codex sends its tools among the items when it knows the model's name.
void read_additional_tools(const Field& items, ResponseInput& input) {
  if (!items.is_array()) return;
  for (const Field& item : items) {
    if (item["type"].equals("additional_tools")) read_response_tools(item["tools"], input);
  }
}

// The reasoning, text and calls of one turn are separate items here, and one message in a chat.
Json& assistant_turn(Chat& chat) {
  if (chat.messages.empty() || chat.messages.back()["role"] != "assistant") {
    chat.messages.push_back(Content(chat, "assistant").take_message());
  }
  return chat.messages.back();
}

Json read_item_content(const Field& field, const std::string& role, Chat& chat) {
  Content content(chat, role);
  read_content(field, content);
  return content.take_message();
}

void read_message_item(const Field& item, Chat& chat) {
  const std::string role = read_role(item["role"]);
  Json message = read_item_content(item["content"], role, chat);
  if (role == "assistant" && assistant_turn(chat)["content"] == Json("")) {
    chat.messages.back()["content"] = std::move(message["content"]);
  } else {
    chat.messages.push_back(std::move(message));
  }
}

void read_reasoning_item(const Field& item, Chat& chat) {
  std::string text;
  for (const Field& part : item[item["content"].is_empty() ? "summary" : "content"]) {
    text += part["text"].string();
  }
  if (text.empty()) return;
  Json& turn = assistant_turn(chat);
  const std::string earlier = text_in(turn, "reasoning_content");
  turn["reasoning_content"] = earlier.empty() ? text : earlier + "\n\n" + text;
}

void read_call_item(const Field& item, const Field& arguments, Chat& chat) {
  const std::string name = flat_name(item["namespace"].text(), item["name"].string());
  assistant_turn(chat)["tool_calls"].push_back(call_json(item["call_id"], name, arguments));
}

void read_item(const Field& item, Chat& chat) {
  const std::string type = item["type"].text();
  if (type.empty() || type == "message") return read_message_item(item, chat);
  // The calls are those that OpenAI's server ran itself, in a history that began there.
  if (is_among(type, {"additional_tools", "web_search_call", "file_search_call"})) return;
  if (type == "reasoning") return read_reasoning_item(item, chat);
  if (type == "function_call") return read_call_item(item, item["arguments"], chat);
  if (type == "custom_tool_call") {
    const Json arguments = {{"input", item["input"].string()}};
    return read_call_item(item, Field(arguments), chat);
  }
  if (type != "function_call_output" && type != "custom_tool_call_output") {
    item.reject(fmt::format("has the type \"{:.40}\", which is not supported", type));
  }
  Json result = read_item_content(item["output"], "tool", chat);
  if (const Field id = item["call_id"]) result["tool_call_id"] = id.string();
  chat.messages.push_back(std::move(result));
}

void read_items(const Field& body, Chat& chat) {
  if (const Field instructions = body["instructions"]; !instructions.is_empty()) {
    chat.messages.push_back(read_item_content(instructions, "system", chat));
  }
  const Field input = body["input"];
  if (input.is_string()) return chat.messages.push_back(read_item_content(input, "user", chat));
  input.expect(input.is_array(), "a string or a list of items");
  for (const Field& item : input) read_item(item, chat);
  if (chat.messages.empty()) input.reject("must hold at least one message");
}

}  // namespace

ResponseInput read_response_input(const Field& body, const Service& service) {
  refuse_state(body);
  ResponseInput input{begin_chat(body, service), {}};
  read_items(body, input.chat);
  read_response_tools(body["tools"], input);
  read_additional_tools(body["input"], input);
  read_tool_choice(body, input.chat);
  return input;
}

}  // namespace lathe::server::openai
