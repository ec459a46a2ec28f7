#include "server/chat_fields.h"

#include <utility>

#include "base/ascii.h"
#include "base/strings.h"
#include "server/output_format.h"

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

// A switch, or an effort: "none" switches reasoning off, and any other switches it on.
void read_switch_or_effort(const Field& field, Chat& chat) {
  if (field.is_empty()) return;
  chat.reasoning = field.is_string() ? !field.equals("none") : field.boolean();
  if (field.is_string()) chat.reasoning_effort = field.equals("none") ? "" : field.string();
}

// With `adaptive` the client has no wish of its own, so the server's setting holds.
void read_thinking(const Field& thinking, Chat& chat) {
  if (!thinking.is_object()) return read_switch_or_effort(thinking, chat);
  const Field type = thinking["type"];
  if (type.equals("disabled") || type.equals("between_tools")) {
    chat.reasoning = false;
  } else if (type.equals("enabled")) {
    chat.reasoning = true;
  } else {
    type.expect(type.equals("adaptive"), "enabled, adaptive, between_tools or disabled");
  }
  if (const Field budget = thinking["budget_tokens"]) chat.reasoning_budget = budget.integer(0);
}

// A later field wins over an earlier one.
void read_reasoning(const Field& body, Chat& chat) {
  read_switch_or_effort(body["reasoning_effort"], chat);
  if (const Field reasoning = body["reasoning"]; reasoning.is_object()) {
    read_switch_or_effort(reasoning["effort"], chat);
    read_switch_or_effort(reasoning["enabled"], chat);
  } else {
    read_switch_or_effort(reasoning, chat);
  }
  read_switch_or_effort(body["think"], chat);
  read_thinking(body["thinking"], chat);
  if (const Field effort = body["output_config"]["effort"]) chat.reasoning_effort = effort.string();
  if (const Field thinking = body["enable_thinking"]) chat.reasoning = thinking.boolean();
  if (const Field budget = body["reasoning_budget"]) {
    chat.reasoning_budget.reset();
    if (const int64_t tokens = budget.integer(-1); tokens >= 0) chat.reasoning_budget = tokens;
  }
  if (const Field format = body["reasoning_format"]) {
    chat.separates_reasoning = format.string() != "none";
  }
}

// A last assistant message is continued by default. vLLM's clients ask for that with both fields.
void read_ending(const Field& body, Chat& chat) {
  const Field continues = body["continue_final_message"];
  chat.add_generation_prompt =
      continues.boolean_or(false) || body["add_generation_prompt"].boolean_or(true);
  const Field messages = body[body["messages"] ? "messages" : "input"];
  if (continues.boolean_or(true) || !chat.add_generation_prompt || !messages.is_array()) return;
  if (messages.size() > 0 && messages.at(messages.size() - 1)["role"].equals("assistant")) {
    continues.reject("cannot be false: a last assistant message is continued; add a user's");
  }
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
  read_reasoning(body, chat);
  add_variables(body["chat_template_kwargs"], chat);
  read_ending(body, chat);
  chat.parallel_tool_calls = body["parallel_tool_calls"].boolean_or(true);
  chat.response_schema = read_response_schema(body);
  return chat;
}

PreparedChat prepare_served_chat(const Service& service, Chat chat, Request request) {
  const ServiceOptions& options = service.options;
  if (!chat.messages.empty()) {
    const bool has_system = chat.messages.front().at("role") == "system";
    Json opening = Json::array();
    const auto add = [&](const std::string& role, const std::string& text) {
      opening.push_back({{"role", role}, {"content", text}});
    };
    if (!has_system && !options.system_prompt.empty()) add("system", options.system_prompt);
    for (const auto& [role, text] : options.opening_messages) add(role, text);
    chat.messages.insert(chat.messages.begin() + (has_system ? 1 : 0), opening.begin(),
                         opening.end());
  }
  return prepare_chat(service.engine, std::move(chat), std::move(request));
}

PreparedChat preview_chat(Chat chat, const Service& service) {
  chat.must_fit = false;
  Request request;
  request.owner = service.owner;
  return prepare_served_chat(service, std::move(chat), std::move(request));
}

std::string read_role(const Field& role) {
  std::string name = ascii::lower_case(role.string());
  if (name == "developer") return "system";
  if (is_among(name, {"system", "user", "assistant", "tool"})) return name;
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
    if (function["defer_loading"].boolean_or(tool["defer_loading"].boolean_or(false))) {
      result.back()["defer_loading"] = true;
    }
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
