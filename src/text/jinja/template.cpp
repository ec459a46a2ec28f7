#include "text/jinja/template.h"

#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "text/jinja/interpreter.h"

namespace lathe::jinja {
namespace {

template <class Action>
auto naming_line(Action action) {
  size_t line = 1;
  try {
    return action(line);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail("line {}: {}", line, error.what());
  }
}

Text request_text(const std::string& bytes) {
  return utf8::is_well_formed(bytes) ? Text(bytes, true) : Text(utf8::repair(bytes), true);
}

Value convert_json(const Json& json, size_t& depth) {
  if (json.is_string()) return request_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return Int{json.get<uint64_t>()};
  if (json.is_number_integer()) return Int{json.get<int64_t>()};
  if (json.is_number()) return json.get<double>();
  if (!json.is_structured()) return nullptr;
  const Nesting nesting(depth, kMaxValueDepth, "values");
  if (json.is_array()) {
    List list;
    for (const Json& item : json) list.push_back(convert_json(item, depth));
    return list;
  }
  Dict dict;
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    dict.set(request_text(key), convert_json(value, depth));
  }
  return dict;
}

}  // namespace

Template::Template(std::string_view source)
    : program_(naming_line([&](size_t& line) {
        return std::make_shared<const Body>(parse_program(source, line));
      })) {}

MarkedText Template::render(const std::function<Dict()>& make_variables,
                            const Limits& limits) const {
  const Budget budget(limits);
  const Dict variables = make_variables();
  return naming_line(
      [&](size_t& line) { return Interpreter(variables, line).render(*program_).marked(); });
}

Value from_request(const Json& json) {
  size_t depth = 0;
  return convert_json(json, depth);
}

}  // namespace lathe::jinja
