#include "text/grammar/schema_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/json_members.h"
#include "base/strings.h"
#include "text/grammar/regex.h"

namespace lathe::grammar {
namespace {

constexpr size_t kMaxSchemas = 50'000;

// JSON Schema defines these. Any other keyword that is not read means nothing to a validator.
constexpr std::string_view kUnsupported =
    "$dynamicRef $recursiveRef maxContains unevaluatedItems unevaluatedProperties";

constexpr std::array<std::pair<std::string_view, unsigned>, 7> kTypeNames = {{{"null", kNull},
                                                                              {"boolean", kBoolean},
                                                                              {"integer", kInteger},
                                                                              {"number", kNumber},
                                                                              {"string", kString},
                                                                              {"array", kArray},
                                                                              {"object", kObject}}};

void expect(bool holds, std::string_view what) {
  if (!holds) fail<SchemaError>("it must be {}", what);
}

const std::string& text_of(const Json& value) {
  expect(value.is_string(), "a string");
  return value.get_ref<const std::string&>();
}

uint32_t count_of(const Json& value) {
  const double count = value.is_number() ? value.get<double>() : -1;
  expect(count >= 0 && count == std::trunc(count), "a whole number that is not negative");
  return static_cast<uint32_t>(std::min(count, 2e9));  // more than any reply can hold
}

unsigned type_named(const Json& name) {
  for (const auto& [known, type] : kTypeNames) {
    if (name.is_string() && text_of(name) == known) return type;
  }
  fail<SchemaError>("it must be null, boolean, integer, number, string, array or object");
}

bool read_type(Schema& schema, std::string_view keyword, const Json& value) {
  if (keyword != "type") return false;
  unsigned types = value.is_array() ? 0 : type_named(value);
  if (value.is_array()) {
    for (const Json& name : value) types |= type_named(name);
  }
  schema.rules.types = types | (member_of(*schema.source, "nullable") == true ? kNull : 0);
  return true;
}

bool read_bound(Schema& schema, std::string_view keyword, const Json& value) {
  const bool lower = keyword == "minimum" || keyword == "exclusiveMinimum";
  if (!lower && keyword != "maximum" && keyword != "exclusiveMaximum") return false;
  // In draft 4, a flag makes the plain bound exclusive.
  const char* flag = lower ? "exclusiveMinimum" : "exclusiveMaximum";
  if (keyword == flag && value.is_boolean()) return true;
  expect(value.is_number(), "a number");
  const bool exclusive = keyword == flag || member_of(*schema.source, flag) == true;
  const Bound bound{value.get<long double>(), exclusive};
  lower ? schema.rules.raise_minimum(bound) : schema.rules.lower_maximum(bound);
  return true;
}

// For a value and its own members. One value may be read again for each `$ref` and parameter.
size_t steps_to_read(const Json& value) {
  if (value.is_string()) return steps_for(text_of(value));
  if (!value.is_structured()) return 0;
  size_t steps = value.size();
  for (auto member = value.begin(); member != value.end(); ++member) {
    if (value.is_object()) steps += steps_for(member.key());
    if (member->is_string()) steps += steps_for(text_of(*member));
  }
  return steps;
}

Counts& counts_of(Rules& rules, std::string_view subject) {
  return subject == "Length"  ? rules.length
         : subject == "Items" ? rules.item_count
                              : rules.property_count;
}

bool read_count(Rules& rules, std::string_view keyword, const Json& value) {
  if (!is_in_list(keyword, "minLength maxLength minItems maxItems minProperties maxProperties"))
    return false;
  Counts& counts = counts_of(rules, keyword.substr(3));
  (keyword.starts_with("min") ? counts.min : counts.max) = count_of(value);
  return true;
}

bool read_divisor(Rules& rules, std::string_view keyword, const Json& value) {
  if (keyword != "multipleOf") return false;
  expect(value.is_number(), "a number");
  rules.divisor = Divisor(value.get<long double>());
  return true;
}

}  // namespace

const Schema& SchemaReader::read(const Json& json) {
  const Schema* schema = schema_of(json);
  for (; !unread_.empty(); unread_.pop_front()) {
    fill(*unread_.front());
    check_size();  // a loose schema has passed over the error from `add`
  }
  return *schema;
}

void SchemaReader::check_size() const {
  if (schemas_.size() > kMaxSchemas) {
    fail<SchemaError>("the schema has more than {} parts; simplify it", kMaxSchemas);
  }
}

Schema& SchemaReader::add(const Json* source) {
  budget_.spend(32);
  Schema& schema = schemas_.emplace_back();
  schema.source = source;
  check_size();
  return schema;
}

const Schema* SchemaReader::schema_of(const Json& json) {
  if (const auto found = known_.find(&json); found != known_.end()) return found->second;
  unread_.push_back(&add(&json));
  return known_[&json] = unread_.back();
}

std::vector<const Schema*> SchemaReader::schemas_of(const Json& list) {
  expect(list.is_array(), "a list of schemas");
  return transformed(list, [this](const Json& json) { return schema_of(json); });
}

void SchemaReader::fill(Schema& schema) {
  const Json& json = *schema.source;
  if (json.is_boolean() && !json.get<bool>()) {
    schema.has_rules = true;
    schema.rules.types = 0;
  }
  if (!json.is_object()) {
    if (!json.is_boolean()) note_fault(schema, "", "it must be an object");
    return;
  }
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    const std::string& keyword = entry.key();
    const Json& value = entry.value();
    budget_.spend(4);
    try {
      if (read_applicator(schema, keyword, value)) {
        budget_.spend(steps_to_read(value));
      } else if (read_type(schema, keyword, value) || read_bound(schema, keyword, value) ||
                 read_count(schema.rules, keyword, value) ||
                 read_divisor(schema.rules, keyword, value) ||
                 read_string_rule(schema.rules, keyword, value) ||
                 read_array_rule(schema, keyword, value) ||
                 read_object_rule(schema, keyword, value) ||
                 read_condition(schema, keyword, value)) {
        budget_.spend(steps_to_read(value));
        schema.has_rules = true;
      } else if (is_in_list(keyword, kUnsupported) && value != true) {
        fail<SchemaError>("this keyword is not supported; remove it");
      }
    } catch (const SchemaError& error) {
      budget_.spend(1000 + steps_to_read(value));
      note_fault(schema, keyword, error.what());
    }
  }
  if (json.contains("patternProperties")) read_key_patterns(schema);
  if (!schema.rules.patterns.empty()) schema.rules.pattern_source = &json;
}

void SchemaReader::note_fault(Schema& schema, std::string_view keyword,
                              const std::string& why) const {
  schema.has_rules = true;
  if (strict_ && !schema.rules.fault)
    schema.rules.fault = std::make_shared<Fault>(schema.source, keyword, why);
}

Schema& SchemaReader::add_rules(const Json& source, unsigned types) {
  Schema& schema = add(&source);
  schema.has_rules = true;
  schema.rules.types = types;
  return schema;
}

const std::shared_ptr<const SchemaRegex>& SchemaReader::regex_of(std::string_view source) {
  std::shared_ptr<const SchemaRegex>& regex = regexes_[source];
  Budget budget(kMaxRegexSteps, &budget_);
  if (!regex) regex = std::make_shared<SchemaRegex>(source, budget);
  return regex;
}

bool SchemaReader::read_applicator(Schema& schema, std::string_view keyword, const Json& value) {
  if (keyword == "$ref") {
    schema.all_of.push_back(schema_of(document_.resolve(text_of(value))));
  } else if (keyword == "allOf") {
    for (const Schema* part : schemas_of(value)) schema.all_of.push_back(part);
  } else if (keyword == "anyOf" || keyword == "oneOf") {
    expect(!value.empty(), "a list of at least one schema");
    std::vector<const Schema*> options = schemas_of(value);
    (keyword == "oneOf" ? schema.one_of : schema.any_of.emplace_back()) = std::move(options);
  } else if (keyword == "const") {
    schema.all_of.push_back(constant(value));
  } else if (keyword == "enum") {
    expect(value.is_array() && !value.empty(), "a list of at least one value");
    schema.any_of.push_back(constants(transformed(value, [](const Json& one) { return &one; })));
  } else {
    return false;
  }
  return true;
}

bool SchemaReader::read_string_rule(Rules& rules, std::string_view keyword, const Json& value) {
  if (keyword == "pattern") {
    const std::shared_ptr<const SchemaRegex>& regex = regex_of(text_of(value));
    rules.patterns.emplace_back(regex, &regex->matches);
    rules.regexes.push_back(regex.get());
  } else if (keyword == "format") {
    if (auto dfa = compile_format(text_of(value))) rules.patterns.push_back(std::move(dfa));
  } else {
    return false;
  }
  return true;
}

bool SchemaReader::read_array_rule(Schema& schema, std::string_view keyword, const Json& value) {
  Rules& rules = schema.rules;
  if (keyword == "uniqueItems") {
    expect(value.is_boolean(), "true or false");
    if (value == true) rules.unique_source = schema.source;
  } else if (keyword == "prefixItems" || (keyword == "items" && value.is_array())) {
    rules.first_items.clear();
    for (const Schema* item : schemas_of(value)) rules.first_items.push_back({item});
    const auto others = schema.source->find("additionalItems");
    if (keyword == "items" && others != schema.source->end()) {
      rules.other_items = {schema_of(*others)};
    }
  } else if (keyword == "items") {
    rules.other_items = {schema_of(value)};
  } else {
    return false;
  }
  return true;
}

bool SchemaReader::read_object_rule(Schema& schema, std::string_view keyword, const Json& value) {
  Rules& rules = schema.rules;
  if (keyword == "properties") {
    expect(value.is_object(), "an object of schemas");
    for (const auto& entry : value.items()) rules.declare(entry.key(), {schema_of(entry.value())});
    schema.all_of_first = !schema.all_of.empty();
    rules.lists_properties = !value.empty();
  } else if (keyword == "required") {
    expect(value.is_array(), "a list of names");
    for (const Json& name : value) {
      expect(name.is_string() || !strict_, "a list of names");
      if (name.is_string()) rules.require(text_of(name));
    }
  } else if (keyword == "additionalProperties") {
    rules.mentions_others = true;
    if (!schema.source->contains("patternProperties")) rules.other_properties = {schema_of(value)};
  } else if (keyword == "propertyNames") {
    if (value != Json{{"type", "string"}}) rules.key_names = {schema_of(value)};
  } else {
    return false;
  }
  return true;
}

// It applies to the schema's `properties` too, so it is read after them.
void SchemaReader::read_key_patterns(Schema& schema) {
  const Json& json = *schema.source;
  Rules& rules = schema.rules;
  KeyPatterns& group = key_patterns_.emplace_back();
  group.source = &json;
  try {
    expect(json["patternProperties"].is_object(), "an object of schemas");
    for (const auto& [source, value] : json["patternProperties"].get_ref<const Json::object_t&>()) {
      budget_.spend(4 + steps_for(source));
      group.matching.emplace_back(regex_of(source).get(), schema_of(value));
    }
  } catch (const SchemaError& error) {
    // Nor is it known then which names `additionalProperties` is for.
    rules.mentions_others = true;
    return note_fault(schema, "patternProperties", error.what());
  }
  if (json.contains("additionalProperties"))
    group.otherwise = {schema_of(json["additionalProperties"])};
  if (group.matching.empty()) {
    rules.other_properties = group.otherwise;
  } else {
    rules.key_patterns = {&group};
  }
  for (auto& [name, schemas] : rules.properties) {
    budget_.spend(rules.steps_to_find(name));
    schemas = joined(schemas, group.matched_by(name));
  }
  schema.has_rules = true;
}

// Each of these comes down to schemas that the value must not satisfy.
bool SchemaReader::read_condition(Schema& schema, std::string_view keyword, const Json& value) {
  const Json& json = *schema.source;
  AllOf& excluded = schema.rules.excluded;
  if (keyword == "not") {
    excluded.push_back(checked_schema_of(value));
  } else if ((keyword == "then" || keyword == "else") && json.contains("if")) {
    Schema& breach = add_rules(value, kAnyType);
    (keyword == "then" ? breach.all_of : breach.rules.excluded) = {checked_schema_of(json["if"])};
    breach.rules.excluded.push_back(schema_of(value));
    excluded.push_back(&breach);
  } else if (is_in_list(keyword, "dependencies dependentRequired dependentSchemas")) {
    expect(value.is_object(), "an object");
    for (const auto& entry : value.items())
      excluded.push_back(broken_dependency(entry.key(), entry.value()));
  } else if (keyword == "contains") {
    const uint32_t least = json.contains("minContains") ? count_of(json["minContains"]) : 1;
    expect(least <= 1, "without a `minContains` above 1");
    if (least == 0) return true;
    Schema& other_item = add_rules(value, kAnyType);
    other_item.rules.excluded = {schema_of(value)};
    Schema& breach = add_rules(value, kArray);
    breach.rules.other_items = {&other_item};
    excluded.push_back(&breach);
  } else {
    return false;
  }
  return true;
}

const Schema* SchemaReader::checked_schema_of(const Json& json) {
  expect(json.is_object() || json.is_boolean(), "a schema");
  return schema_of(json);
}

// An object that has the property, but not what it needs.
const Schema* SchemaReader::broken_dependency(const std::string& name, const Json& needs) {
  budget_.spend(steps_for(name) + steps_to_read(needs));
  Schema& breach = add_rules(needs, kObject);
  breach.rules.require(name);
  if (needs.is_array()) {
    Schema& needed = add_rules(needs, kObject);
    for (const Json& other : needs) needed.rules.require(text_of(other));
    breach.rules.excluded = {&needed};
  } else {
    breach.rules.excluded = {checked_schema_of(needs)};
  }
  return &breach;
}

// One schema for all the scalars, and one for each other value, which may then be laid out freely.
std::vector<const Schema*> SchemaReader::constants(const std::vector<const Json*>& values) {
  std::vector<const Schema*> options;
  std::set<Scalar> scalars;
  unsigned types = 0;
  size_t steps_to_compile = 0;
  for (const Json* value : values) {
    const size_t steps = steps_to_read(*value);
    budget_.spend(8 + steps);
    if (!value->is_structured()) steps_to_compile += 4 + steps;
  }
  budget_.foresee(steps_to_compile);
  for (const Json* value : values) {
    if (value->is_structured()) {
      options.push_back(container_constant(*value));
    } else {
      types |= scalars.emplace(*value).first->type;
    }
  }
  if (scalars.empty()) return options;
  Schema& schema = add_rules(*values.front(), types);
  schema.rules.values = std::move(scalars);
  options.push_back(&schema);
  return options;
}

const Schema* SchemaReader::container_constant(const Json& value) {
  Schema& schema = add_rules(value, value.is_array() ? kArray : kObject);
  Rules& rules = schema.rules;
  if (value.is_array()) {
    rules.item_count.min = rules.item_count.max = value.size();
    for (const Json& item : value) rules.first_items.push_back({constant(item)});
    return &schema;
  }
  rules.other_properties = {no_value()};
  for (const auto& entry : value.items()) {
    rules.declare(entry.key(), {constant(entry.value())});
    rules.require(entry.key());
  }
  return &schema;
}

}  // namespace lathe::grammar
