#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "text/reply/parameters.h"
#include "text/reply/scanning.h"
#include "text/reply/tagged_calls.h"

namespace lathe::reply {
namespace {

// These tie parameters to each other, and here each is written on its own.
constexpr std::array kJointKeywords = {
    "anyOf", "oneOf",         "allOf",         "enum",          "const",
    "$ref",  "minProperties", "maxProperties", "propertyNames", "patternProperties"};

void check_strict(const Json& root, const Json& list) {
  Pattern::json(root, root, Pattern::Strictness::kStrict);
  for (const std::string_view name : kJointKeywords) {
    if (list.contains(name) || (name != "$ref" && root.contains(name))) {
      fail<SchemaError>("{} at the top cannot be enforced in this model's format of calls", name);
    }
  }
}

class ArgumentPatterns {
 public:
  ArgumentPatterns(const Tool& tool, const CallTags& tags) : tool_(tool), tags_(tags) {}

  Pattern named(const std::string& name) const {
    if (contains(name, tags_.key_close)) {
      fail<SchemaError>("the name {} holds one of this model's tags", dump_json(name));
    }
    return argument(literal(name), parameter_schema(*tool_.parameters, name));
  }

  // One whose name is none of `names`.
  Pattern other(std::vector<std::string> names, const Json& schema) const {
    std::erase(names, "");
    names.insert(names.end(), {"<", ">", "\n"});
    return argument(Pattern::text_without(std::move(names)), schema);
  }

 private:
  Pattern argument(const Pattern& key, const Json& schema) const {
    std::vector<Pattern> parts = {literal(tags_.key_open), key, literal(tags_.key_close)};
    if (!tags_.value_open.empty()) {
      parts.insert(parts.end(), {Pattern::whitespace(), literal(tags_.value_open)});
    }
    parts.insert(parts.end(), {Pattern::bare_json(schema, *tool_.parameters, tool_.strictness,
                                                  std::string(tags_.value_close)),
                               literal(tags_.value_close), Pattern::whitespace()});
    return Pattern::sequence(std::move(parts));
  }

  const Tool& tool_;
  const CallTags& tags_;
};

// The parameters in their order, then any that only `required` names.
std::vector<std::string> parameter_names(const Json& properties, const Json& required) {
  std::vector<std::string> names;
  if (properties.is_object()) {
    for (const auto& entry : properties.items()) names.push_back(entry.key());
  }
  for (const Json& name : required) {
    if (name.is_string() && std::count(names.begin(), names.end(), name.get<std::string>()) == 0) {
      names.push_back(name.get<std::string>());
    }
  }
  return names;
}

}  // namespace

// Required arguments come in the schema's order. Models give the optional ones in any order, so
// these may come anywhere; that lets one come twice, and the reader keeps the first.
Pattern tagged_arguments(const Tool& tool, const CallTags& tags) {
  constexpr size_t kMostParameters = 1024;
  const Json& list = parameter_list(*tool.parameters);
  if (tool.strictness == Pattern::Strictness::kStrict) check_strict(*tool.parameters, list);
  const Json properties = list.value("properties", Json());
  const Json required = list.value("required", Json());
  if (std::max(properties.size(), required.size()) > kMostParameters) {
    fail<SchemaError>("there are more than {} properties", kMostParameters);
  }

  const ArgumentPatterns patterns(tool, tags);
  const std::vector<std::string> names = parameter_names(properties, required);
  std::vector<Pattern> needed;
  std::vector<Pattern> optional;
  size_t size = 0;
  for (const std::string& name : names) {
    if (std::count(required.begin(), required.end(), Json(name)) > 0) {
      needed.push_back(counted(patterns.named(name), size));
    } else if (parameter_schema(*tool.parameters, name) != false) {
      optional.push_back(counted(patterns.named(name), size));
    }
  }
  const Json others = list.value("additionalProperties", Json(properties.is_null()));
  if (others != false) optional.push_back(patterns.other(names, others));
  if (optional.empty()) return Pattern::sequence(std::move(needed));

  const Pattern extras = Pattern::repeated(Pattern::choice(std::move(optional)));
  std::vector<Pattern> parts = {extras};
  for (const Pattern& argument : needed) parts.insert(parts.end(), {argument, extras});
  return Pattern::sequence(std::move(parts));
}

}  // namespace lathe::reply
