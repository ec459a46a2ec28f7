#include "server/chat_fields.h"

#include <utility>

namespace lathe::server {
namespace {

// A template would take the string "false" as true, so the switch's type is checked.
void add_variables(const Field& variables, Chat& chat) {
  if (!variables) return;
  for (const char* name : {"messages", "add_generation_prompt", "bos_token", "eos_token"}) {
    if (variables[name]) variables[name].reject("is set by the server");
  }
  if (const Field thinking = variables["enable_thinking"]) chat.reasoning = thinking.boolean();
  // Few variables come from the flag, and any number from a request.
  Json merged = variables.json();
  for (const auto& [name, value] : chat.variables.get_ref<const Json::object_t&>()) {
    merged.emplace(name, Json(value));
  }
  merged.erase("enable_thinking");
  chat.variables = std::move(merged);
}

}  // namespace

Chat default_chat(const ServiceOptions& options) {
  Chat chat;
  if (!options.template_variables.empty()) {
    const Json variables = parse_json(options.template_variables, "--chat-template-kwargs");
    add_variables(Field(variables), chat);
  }
  if (options.reasoning) chat.reasoning = options.reasoning;
  chat.reasoning_budget = options.reasoning_budget;
  chat.separates_reasoning = options.separates_reasoning;
  return chat;
}

Chat begin_chat(const Field& body, const Service& service) {
  Chat chat = default_chat(service.options);
  chat.must_fit = true;
  read_effort(body["reasoning_effort"], chat);
  if (const Field thinking = body["enable_thinking"]) chat.reasoning = thinking.boolean();
  add_variables(body["chat_template_kwargs"], chat);
  if (const Field budget = body["reasoning_budget"]) {
    chat.reasoning_budget.reset();
    if (const int64_t tokens = budget.integer(-1); tokens >= 0) chat.reasoning_budget = tokens;
  }
  if (const Field format = body["reasoning_format"]) {
    chat.separates_reasoning = format.string() != "none";
  }
  return chat;
}

void read_effort(const Field& effort, Chat& chat) {
  if (effort.text().empty()) return;
  chat.reasoning = !effort.equals("none");
  chat.reasoning_effort = effort.equals("none") ? "" : effort.string();
}

PreparedChat preview_chat(Chat chat, const Service& service) {
  chat.must_fit = false;
  return prepare_chat(service.engine, std::move(chat), {});
}

std::string read_role(const Field& role) {
  if (role.string() == "developer") return "system";
  for (const char* known : {"system", "user", "assistant", "tool"}) {
    if (role.equals(known)) return known;
  }
  role.reject("must be system, developer, user, assistant or tool");
}

Json tool_json(const std::string& name, const Field& tool, const Field& parameters) {
  Json function = {{"name", name}};
  if (tool["description"]) function["description"] = tool["description"].string();
  if (parameters) function["parameters"] = parameters.object();
  if (tool["strict"].boolean_or(false)) function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json read_tools(const Field& tools) {
  Json result = Json::array();
  for (const Field& tool : tools) {
    if (tool["type"] && !tool["type"].equals("function")) tool["type"].reject("must be function");
    const Field function = tool["function"];
    result.push_back(tool_json(function["name"].string(), function, function["parameters"]));
  }
  return result;
}

Json call_json(const Field& id, const std::string& name, const Field& arguments) {
  arguments.expect(arguments.is_empty() || arguments.is_object() || arguments.is_string(),
                   "a string or an object");
  Json call = Json::object();
  if (id) call["id"] = id.string();
  call["type"] = "function";
  call["function"] = {{"name", name},
                      {"arguments", arguments.is_empty() ? Json() : arguments.json()}};
  return call;
}

Json read_tool_calls(const Field& calls) {
  Json result = Json::array();
  for (const Field& call : calls) {
    const Field function = call["function"];
    result.push_back(call_json(call["id"], function["name"].string(), function["arguments"]));
  }
  return result;
}

}  // namespace lathe::server
