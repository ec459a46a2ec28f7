#include "text/reply/generic.h"

#include <nlohmann/json.hpp>

namespace lathe::reply {

// Of all the formats, a model is likeliest to have seen this one in its training.
const CallFormat& generic_format() {
  static const CallFormat format = [] {
    CallFormat hermes = kHermesFormat;
    hermes.name = "generic";
    hermes.instructions = generic_instructions;
    return hermes;
  }();
  return format;
}

std::string generic_instructions(const Json& tools) {
  std::string text = "You can use these tools, each described by a line of JSON:\n";
  for (const Json& tool : tools) text += dump_json(tool.at("function")) + '\n';
  return text +
         "\nTo use a tool, write a call in this form and end your reply:\n"
         "<tool_call>\n"
         "{\"name\": \"the tool's name\", \"arguments\": {\"a parameter\": \"its value\"}}\n"
         "</tool_call>\n"
         "Its result comes back between <tool_response> and </tool_response>. "
         "If you need no tool, answer as usual.";
}

std::string generic_call(const std::string& name, const Json& arguments) {
  return fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", kCallOpen, dump_json(name),
                     arguments.is_string() ? arguments.get<std::string>() : dump_json(arguments),
                     kCallClose);
}

std::string generic_result(std::string_view content) {
  return fmt::format("<tool_response>\n{}\n</tool_response>", content);
}

}  // namespace lathe::reply
