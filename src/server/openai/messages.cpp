#include "server/openai/messages.h"

#include <array>
#include <set>
#include <span>

#include "base/json_members.h"
#include "base/strings.h"
#include "server/chat_fields.h"

namespace lathe::server::openai {
namespace {

void read_part(const Field& part, Content& content) {
  part.expect(part.is_object(), "an object with a type");
  const std::string& type = part["type"].string();
  if (type == "refusal") return content.add_text(part[type].string());
  if (type == "text" || type == "input_text" || type == "output_text") {
    return content.add_text(part["text"].string());
  }
  if (type == "tool_reference") {
    return content.add_tool_reference(part[part["tool_name"] ? "tool_name" : "name"]);
  }
  if (type != "image_url" && type != "input_image") return content.add_unsupported(part, type);
  if (part["file_id"]) return content.add_image_url(part["file_id"]);
  const Field image = part["image_url"];
  content.add_image_url(image.is_object() ? image["url"] : image);
}

// Clients wrap the text of reasoning in lists and objects of many shapes, under these names.
constexpr auto kReasoningNames =
    std::to_array<std::string_view>({"reasoning_content", "reasoning", "reasoning_text", "thinking",
                                     "think", "thinking_blocks", "reasoning_details"});

std::string reasoning_within(const Json& value);

std::string first_reasoning_of(const Json& object, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    if (std::string text = reasoning_within(member_of(object, name)); !text.empty()) return text;
  }
  return {};
}

std::string reasoning_within(const Json& value) {
  constexpr auto kTextNames = std::to_array<std::string_view>({"text", "content", "summary"});
  if (value.is_string()) return value.get<std::string>();
  std::string text;
  if (value.is_object()) {
    text = first_reasoning_of(value, kReasoningNames);
    return text.empty() ? first_reasoning_of(value, kTextNames) : text;
  }
  if (value.is_array()) {
    for (const Json& item : value) text += reasoning_within(item);
  }
  return text;
}

// Returns the reasoning among them. LangChain repeats a message's calls as parts.
std::string read_assistant_parts(const Field& parts, Content& content) {
  std::string reasoning;
  for (const Field& part : parts) {
    const std::string type = part.is_object() ? part["type"].text() : "";
    if (is_among(type, kReasoningNames) || type == "redacted_thinking") {
      reasoning += reasoning_within(part.json());
    } else if (!is_among(type, {"tool_use", "tool_call", "function_call"})) {
      read_part(part, content);
    }
  }
  return reasoning;
}

Json read_message(const Field& message, Chat& chat) {
  message.expect(message.is_object(), "an object");
  const std::string role = message["role"].equals("function") ? "tool" : read_role(message["role"]);
  const Field calls = message["tool_calls"];
  const Field given = message["content"];
  Content content(chat, role);
  std::string reasoning;
  if (role == "assistant" && given.is_array()) {
    reasoning = read_assistant_parts(given, content);
  } else if (role == "tool" && given && !given.is_string() && !given.is_array()) {
    content.add_text(dump_json(given.json()));
  } else if (given || (role != "assistant" && role != "tool" && calls.is_empty())) {
    read_content(given, content);
  }
  Json result = content.take_message();
  if (!calls.is_empty()) {
    result["tool_calls"] = read_tool_calls(calls);
  } else if (const Field call = message["function_call"]; !call.is_empty()) {
    result["tool_calls"].push_back(call_json(call["id"], call["name"].string(), call["arguments"]));
  }
  if (reasoning.empty()) reasoning = first_reasoning_of(message.json(), kReasoningNames);
  if (!reasoning.empty() || message["reasoning_content"].is_string()) {
    result["reasoning_content"] = std::move(reasoning);
  }
  for (const char* name : {"name", "tool_call_id"}) {
    if (const Field text = message[name]) result[name] = text.string();
  }
  return result;
}

ToolChoice::Kind read_choice_mode(const Field& mode) {
  if (!mode || mode.equals("auto")) return ToolChoice::Kind::kAuto;
  if (mode.equals("none")) return ToolChoice::Kind::kNone;
  if (mode.equals("required")) return ToolChoice::Kind::kRequired;
  mode.reject("must be none, auto, required or an object that names a function");
}

const std::string& read_chosen_name(const Field& tool) {
  return (tool["function"] ? tool["function"] : tool)["name"].string();
}

void keep_allowed_tools(const Field& allowed, Chat& chat) {
  std::set<std::string> names;
  for (const Field& tool : allowed) names.insert(read_chosen_name(tool));
  Json kept = Json::array();
  for (Json& tool : chat.tools) {
    if (names.erase(tool["function"]["name"].get<std::string>()) > 0) kept.push_back(tool);
  }
  if (!names.empty()) {
    allowed.reject(fmt::format("names \"{:.64}\", which is not among the tools", *names.begin()));
  }
  chat.tools = std::move(kept);
}

void refuse_unsupported_chat_fields(const Field& body) {
  if (!body["function_call"].equals("none")) {
    body["functions"].refuse("is not supported; use tools and tool_choice");
    if (!body["function_call"].equals("auto")) {
      body["function_call"].refuse("is not supported; use tools and tool_choice");
    }
  }
  if (body["audio"]) body["audio"].reject("is not supported");
  for (const Field& modality : body["modalities"]) {
    if (!modality.equals("text")) body["modalities"].reject("may hold only \"text\"");
  }
}

}  // namespace

Chat read_chat(const Field& body, const Service& service) {
  refuse_unsupported_chat_fields(body);
  Chat chat = begin_chat(body, service);
  read_messages(body["messages"], chat);
  if (!body["tools"].is_empty()) chat.tools = read_tools(body["tools"]);
  read_tool_choice(body, chat);
  return chat;
}

void read_messages(const Field& messages, Chat& chat) {
  if (messages.size() == 0) messages.reject("must hold at least one message");
  for (const Field& message : messages) chat.messages.push_back(read_message(message, chat));
}

void read_content(const Field& field, Content& content) {
  if (field.is_string()) return content.add_text(field.string());
  field.expect(field.is_array(), "a string or a list of parts");
  for (const Field& part : field) read_part(part, content);
}

void read_tool_choice(const Field& body, Chat& chat) {
  const Field choice = body["tool_choice"];
  if (!choice.is_object()) {
    chat.tool_choice.kind = read_choice_mode(choice);
  } else if (choice["type"].equals("allowed_tools")) {
    const Field allowed = choice["allowed_tools"] ? choice["allowed_tools"] : choice;
    chat.tool_choice.kind = read_choice_mode(allowed["mode"]);
    keep_allowed_tools(allowed["tools"], chat);
  } else {
    chat.tool_choice = {ToolChoice::Kind::kNamed, read_chosen_name(choice)};
  }
}

}  // namespace lathe::server::openai
