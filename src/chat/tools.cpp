#include "chat/tools.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/json_members.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "chat/probe.h"

namespace lathe::chat {
namespace {

constexpr size_t kMaxNameBytes = 256;
// Offered tools are copied and rendered before the prompt can be found too long, and this many
// values make about half a million tokens.
constexpr size_t kMaxToolValues = 262'144;

size_t count_values(const Json& value) {
  size_t count = 1;
  if (value.is_structured()) {
    for (const Json& member : value) count += count_values(member);
  }
  return count;
}

[[noreturn]] void refuse_tool(size_t index, std::string_view problem) {
  throw RequestError("tools", fmt::format("tools[{}] {}", index, problem));
}

// Arguments are an object, whether or not their schema says so.
Json read_parameters(const Json& function, size_t index, bool strict) {
  Json schema = function.value("parameters", Json());
  if (schema.empty()) schema = {{"properties", Json::object()}, {"additionalProperties", false}};
  if (!schema.is_object()) {
    if (strict) refuse_tool(index, "must have a JSON schema as its parameters");
    schema = Json::object();
  }
  const Json type = schema.value("type", Json("object"));
  // Iterating a lone string visits it once.
  if (strict && std::find(type.begin(), type.end(), "object") == type.end()) {
    refuse_tool(index, "must have parameters whose type is \"object\"");
  }
  schema["type"] = "object";
  schema.erase("nullable");
  return schema;
}

reply::Tool read_tool(const Json& tool, size_t index) {
  if (!tool.contains("function") || !tool["function"].contains("name") ||
      !tool["function"]["name"].is_string()) {
    refuse_tool(index, "must be a function with a name");
  }
  const Json& function = tool["function"];
  const auto& name = function["name"].get_ref<const std::string&>();
  if (name.empty()) refuse_tool(index, "must be a function with a name");
  const bool strict = function.value("strict", Json()) == true;
  return {name, std::make_shared<const Json>(read_parameters(function, index, strict)),
          strict ? Pattern::Strictness::kStrict : Pattern::Strictness::kLoose};
}

void keep_only_named(const std::string& name, reply::Syntax& syntax) {
  std::erase_if(syntax.tools, [&](const reply::Tool& tool) { return tool.name != name; });
  if (syntax.tools.empty()) {
    throw RequestError("tool_choice",
                       fmt::format("tool_choice names \"{}\", which is not among the tools",
                                   utf8::printable(name.substr(0, kMaxNameBytes))));
  }
  syntax.most_calls = 1;
}

std::string writable_name(std::string_view name, const reply::CallFormat& format) {
  name = name.substr(0, kMaxNameBytes);
  std::string written(name.substr(0, name.size() - utf8::unfinished_suffix(name)));
  std::ranges::replace_if(
      written, [&](char byte) { return !reply::can_write_in_name(format, byte); }, '_');
  return is_in_list(written, format.reserved_names) ? written + '_' : written;
}

void complete_tool(Json& function) {
  const auto supply = [](Json& object, const char* key, const Json& value) {
    if (object[key].is_null()) object[key] = value;
  };
  supply(function, "description", "");
  Json& parameters = function["parameters"];
  if (parameters.empty() || !parameters.is_object()) parameters = {{"type", "object"}};
  supply(parameters, "required", Json::array());
  supply(parameters, "properties", Json::object());
  for (Json& parameter : parameters["properties"]) {
    if (parameter.is_object()) supply(parameter, "description", "");
  }
}

void describe_parameters_in_words(Json& function) {
  const std::string schema = dump_json(function["parameters"]);
  function["description"] = fmt::format("{}\nThe JSON schema of its arguments is {}",
                                        text_in(function, "description"), schema);
  function["parameters"] = Json();
  complete_tool(function);
}

}  // namespace

void read_tools(Chat& chat, reply::Syntax& syntax) {
  using Calls = reply::Syntax::Calls;
  using Kind = ToolChoice::Kind;
  const size_t nulls = std::count(chat.tools.begin(), chat.tools.end(), nullptr);
  if (chat.tools.size() - nulls > kMaxChatTools) {
    throw RequestError("tools", fmt::format("tools may hold at most {} tools", kMaxChatTools));
  }
  const Kind choice = chat.tool_choice.kind;
  if (choice != Kind::kNone && count_values(chat.tools) > kMaxToolValues) {
    throw RequestError(
        "tools",
        fmt::format("tools hold over {} values; offer fewer or simpler ones", kMaxToolValues));
  }
  std::set<std::string> names;
  Json distinct = Json::array();
  for (size_t i = 0; i < chat.tools.size(); ++i) {
    if (chat.tools[i].is_null()) continue;
    reply::Tool tool = read_tool(chat.tools[i], i);
    if (!names.insert(tool.name).second) continue;
    syntax.tools.push_back(std::move(tool));
    distinct.push_back(std::move(chat.tools[i]));
  }
  chat.tools = std::move(distinct);

  if (!chat.parallel_tool_calls) syntax.most_calls = 1;
  if (choice == Kind::kNamed) keep_only_named(chat.tool_choice.name, syntax);
  if (choice == Kind::kRequired && syntax.tools.empty()) {
    throw RequestError("tool_choice", "tool_choice requires a call, but there are no tools");
  }
  if (choice == Kind::kNone || syntax.tools.empty()) return;
  syntax.calls = choice == Kind::kAuto ? Calls::kOptional : Calls::kRequired;
}

void fit_tool_names(Chat& chat, reply::Syntax& syntax) {
  std::set<std::string> taken;
  for (const Json& tool : chat.tools) taken.insert(text_in(tool["function"], "name"));
  std::map<std::string, std::string> aliases;
  for (const Json& tool : chat.tools) {
    const std::string name = text_in(tool["function"], "name");
    std::string alias = writable_name(name, *syntax.format);
    if (alias == name) continue;
    while (!taken.insert(alias).second) alias += fmt::format("_{}", aliases.size());
    aliases[name] = alias;
  }
  if (aliases.empty()) return;
  const auto rename = [&](Json& named) {
    const auto alias = aliases.find(text_in(named, "name"));
    if (alias != aliases.end()) named["name"] = alias->second;
  };
  for (Json& tool : chat.tools) rename(tool["function"]);
  for (Json& message : chat.messages) {
    if (message.at("role") == "tool") rename(message);
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message["tool_calls"]) rename(call["function"]);
  }
  for (reply::Tool& tool : syntax.tools) {
    const auto alias = aliases.find(tool.name);
    if (alias != aliases.end()) tool.declared_name = std::exchange(tool.name, alias->second);
  }
}

bool simplify_refused_tools(Json& tools, const TemplateProbe& probe) {
  bool changed = false;
  for (Json& tool : tools) {
    for (const auto simplify : {complete_tool, describe_parameters_in_words}) {
      if (!tool.contains("function") || !probe.refuses_tool(tool)) break;
      simplify(tool["function"]);
      changed = true;
    }
  }
  return changed;
}

}  // namespace lathe::chat
