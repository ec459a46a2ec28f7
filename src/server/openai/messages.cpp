#include "server/openai/messages.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lathe::server::openai {
namespace {

std::string read_role(const Field& role) {
  if (role.string() == "developer") return "system";
  for (const char* known : {"system", "user", "assistant", "tool"}) {
    if (role.equals(known)) return known;
  }
  role.reject("must be system, developer, user, assistant or tool");
}

const std::string& read_part(const Field& part) {
  part.expect(part.is_object(), "an object with a type");
  const std::string& type = part["type"].string();
  if (type == "text" || type == "refusal") return part[type].string();
  part.reject(fmt::format("has the type \"{:.40}\", but only text is supported", type));
}

std::string read_content(const Field& content) {
  if (content.is_string()) return content.string();
  content.expect(content.is_array(), "a string or a list of parts");
  std::string text;
  for (size_t i = 0; i < content.size(); ++i) {
    if (i > 0) text += '\n';
    text += read_part(content.at(i));
  }
  return text;
}

// Templates iterate over the arguments, which the API sends as a string. A model once wrote them,
// so they may be malformed, and then they stay a string: the client will keep resending them.
Json read_arguments(const Field& arguments) {
  if (arguments.is_empty()) return Json::object();
  if (arguments.is_object()) return arguments.json();
  const std::string& text = arguments.string();
  try {
    return parse_body(text);
  } catch (const Error&) {
    return text;
  }
}

Json read_tool_calls(const Field& calls) {
  Json result = Json::array();
  for (size_t i = 0; i < calls.size(); ++i) {
    const Field function = calls.at(i)["function"];
    const Json checked = {{"name", function["name"].string()},
                          {"arguments", read_arguments(function["arguments"])}};
    result.push_back(calls.at(i).json());
    result.back()["function"] = checked;
  }
  return result;
}

Json read_message(const Field& message) {
  message.expect(message.is_object(), "an object");
  const Field calls = message["tool_calls"];
  const Field content = message["content"];
  Json result = {{"role", read_role(message["role"])},
                 {"content", !content && !calls.is_empty() ? "" : read_content(content)}};
  if (!calls.is_empty()) result["tool_calls"] = read_tool_calls(calls);
  for (const char* name : {"name", "tool_call_id", "reasoning_content"}) {
    if (const Field text = message[name]) result[name] = text.string();
  }
  return result;
}

}  // namespace

Json read_messages(const Field& messages) {
  if (messages.size() == 0) messages.reject("must hold at least one message");
  Json result = Json::array();
  for (size_t i = 0; i < messages.size(); ++i) result.push_back(read_message(messages.at(i)));
  return result;
}

}  // namespace lathe::server::openai
