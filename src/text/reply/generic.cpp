// For a model whose template has no tools that lathe knows. Calls are as Hermes's, which of all the
// formats a model is likeliest to have seen in its training.

#include "text/reply/generic.h"

#include <nlohmann/json.hpp>

#include "base/json_members.h"
#include "base/strings.h"
#include "text/reply/hermes.h"
#include "text/reply/json_calls.h"

namespace lathe::reply {
namespace {

// Small models copy a schema's "type" and "properties" into their arguments, so the parameters are
// shown by name, as in a call, where that loses nothing.
Json parameters_by_name(const Json& schema) {
  if (!schema.is_object()) return Json::object();
  Json parameters = schema.value("properties", Json::object());
  if (!parameters.is_object()) return schema;
  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
    const bool adds_nothing = is_in_list(keyword, "type properties required title $schema") ||
                              (keyword == "additionalProperties" && value == false);
    if (!adds_nothing) return schema;
  }
  for (auto& [name, parameter] : parameters.get_ref<Json::object_t&>()) {
    if (!parameter.is_object()) return schema;
    if (!is_among(Json(name), member_of(schema, "required"))) parameter["optional"] = true;
  }
  return parameters;
}

std::string generic_instructions(const Json& tools, const OwnText& own) {
  return instructions_for_small_models(
      tools, own("a call in this form:\n<tool_call>\n"
                 R"({"name": "the tool's name", "arguments": {"a parameter": "its value"}})"
                 "\n</tool_call>\nTo get several things, write several calls."));
}

}  // namespace

std::string instructions_for_small_models(const Json& tools, std::string_view form) {
  std::string lines;
  for (const Json& tool : tools) {
    Json function = tool.at("function");
    function.erase("strict");
    function["parameters"] = parameters_by_name(member_of(function, "parameters"));
    lines += dump_spaced_json(function) + '\n';
  }
  return fmt::format(
      "You are a helpful assistant. You can use these tools, each described by a line of JSON:\n"
      "{}\nAnswer general questions yourself, in plain text. When the user asks for something "
      "that a tool gives, do not guess: reply with {}",
      lines, form);
}

constexpr CallFormat kGenericFormat{
    .name = "generic",
    .markers = hermes_markers,
    .call = hermes_call,
    .reader = json_call_reader,
    .markup = {.other_markers = "<tool_call> </tool_call>", .stray_markers = kStrayHermesTags},
    .instructions = generic_instructions,
    .write_calls = write_hermes_calls,
    .write_result = write_hermes_result,
    .advice = kGenericAdvice};

}  // namespace lathe::reply
