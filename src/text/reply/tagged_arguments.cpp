#include <algorithm>
#include <array>
#include <map>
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

// Gives the pattern that it compiled to check the keywords.
Pattern check_strict(const Json& root, const Json& list) {
  Pattern whole = Pattern::json(root, root, Pattern::Strictness::kStrict);
  for (const std::string_view name : kJointKeywords) {
    if (list.contains(name) || (name != "$ref" && root.contains(name))) {
      fail<SchemaError>("{} at the top cannot be enforced in this model's format of calls", name);
    }
  }
  return whole;
}

class ArgumentPatterns {
 public:
  ArgumentPatterns(const Tool& tool, const CallTags& tags) : tool_(tool), tags_(tags) {}

  Pattern named(const std::string& name, const Json& schema) const {
    if (contains(name, tags_.key_close)) {
      fail<SchemaError>("the name {} holds one of this model's tags", dump_json(name));
    }
    return argument(literal(name), schema);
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

struct Parameter {
  std::string name;
  const Json* schema;
  bool required;
};

// Those of `properties` in their order, then any that only `required` names.
std::vector<Parameter> list_parameters(const Json& properties, const Json& required,
                                       const Json& others) {
  constexpr size_t kMostParameters = 1024;
  if (std::max(properties.size(), required.size()) > kMostParameters) {
    fail<SchemaError>("there are more than {} properties", kMostParameters);
  }
  std::vector<Parameter> parameters;
  std::map<std::string, size_t> places;
  if (properties.is_object()) {
    for (const auto& [name, schema] : properties.get_ref<const Json::object_t&>()) {
      places[name] = parameters.size();
      parameters.push_back({name, schema.is_null() ? &others : &schema, false});
    }
  }
  for (const Json& name : required) {
    if (!name.is_string()) continue;
    const auto [place, is_new] = places.try_emplace(name.get<std::string>(), parameters.size());
    if (is_new) parameters.push_back({place->first, &others, true});
    parameters[place->second].required = true;
  }
  return parameters;
}

// Required arguments come in the schema's order. Models give the optional ones in any order, so
// these may come anywhere; that lets one come twice, and the reader keeps the first.
Pattern arguments_in(const Json& list, const ArgumentPatterns& patterns) {
  const Json& properties = keyword(list, "properties");
  const Json& others = schema_of_others(list);
  std::vector<std::string> names;
  std::vector<Pattern> needed;
  std::vector<Pattern> optional;
  size_t size = 0;
  for (const Parameter& parameter :
       list_parameters(properties, keyword(list, "required"), others)) {
    names.push_back(parameter.name);
    if (!parameter.required && *parameter.schema == false) continue;
    (parameter.required ? needed : optional)
        .push_back(counted(patterns.named(parameter.name, *parameter.schema), size));
  }
  if (others != false && (properties.is_null() || list.contains("additionalProperties"))) {
    optional.push_back(patterns.other(std::move(names), others));
  }
  if (optional.empty()) return Pattern::sequence(std::move(needed));

  const Pattern extras = Pattern::repeated(Pattern::choice(std::move(optional)));
  std::vector<Pattern> parts = {extras};
  for (const Pattern& argument : needed) parts.insert(parts.end(), {argument, extras});
  return Pattern::sequence(std::move(parts));
}

}  // namespace

Pattern tagged_arguments(const Tool& tool, const CallTags& tags) {
  const Json& list = parameter_list(*tool.parameters);
  const ArgumentPatterns patterns(tool, tags);
  if (tool.strictness == Pattern::Strictness::kLoose) return arguments_in(list, patterns);
  const Pattern whole = check_strict(*tool.parameters, list);
  return arguments_in(list, patterns).charged_for(whole);
}

}  // namespace lathe::reply
