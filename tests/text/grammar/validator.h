#pragma once

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

// Checks finished values against a schema, sharing no code with the grammars. Formats are left to
// tests/e2e/test_structured.py.
namespace lathe::grammar {

class Validator {
 public:
  using Value = nlohmann::json;

  explicit Validator(const std::string& schema) : root_(Value::parse(schema)) {}

  // Throws unless the text is JSON in UTF-8.
  bool accepts(const std::string& text) const {
    std::vector<std::set<std::string>> keys;
    bool repeats = false;
    const Value value = Value::parse(text, [&](int, Value::parse_event_t event, Value& part) {
      if (event == Value::parse_event_t::object_start) keys.emplace_back();
      if (event == Value::parse_event_t::object_end) keys.pop_back();
      if (event == Value::parse_event_t::key)
        repeats |= !keys.back().insert(part.get<std::string>()).second;
      return true;
    });
    return !repeats && holds(root_, value);
  }

 private:
  bool holds(const Value& schema, const Value& value) const {
    if (schema.is_boolean()) return schema.get<bool>();
    for (const auto& entry : schema.items()) {
      if (!holds_for_any(entry.key(), entry.value(), value)) return false;
    }
    if (schema.contains("if") &&
        !holds(schema.value(holds(schema["if"], value) ? "then" : "else", Value(true)), value)) {
      return false;
    }
    if (value.is_string()) return string_holds(schema, value.get<std::string>());
    if (value.is_array()) return array_holds(schema, value);
    if (value.is_object()) return object_holds(schema, value);
    if (!value.is_number()) return true;
    const long double number = value.get<long double>();
    if (schema.contains("multipleOf")) {
      // A double is a part in 1e16 off its decimal, and no reply has more than 15 digits.
      const long double times = number / schema["multipleOf"].get<long double>();
      if (std::abs(times - std::round(times)) > std::abs(times) * 4e-16L) return false;
    }
    return number >= schema.value("minimum", -HUGE_VALL) &&
           number <= schema.value("maximum", HUGE_VALL) &&
           number > schema.value("exclusiveMinimum", -HUGE_VALL) &&
           number < schema.value("exclusiveMaximum", HUGE_VALL);
  }

  bool holds_for_any(const std::string& keyword, const Value& rule, const Value& value) const {
    if (keyword == "const") return value == rule;
    if (keyword == "not") return !holds(rule, value);
    if (keyword == "enum") return std::find(rule.begin(), rule.end(), value) != rule.end();
    if (keyword == "$ref") {
      return holds(root_.at(Value::json_pointer(rule.get<std::string>().substr(1))), value);
    }
    if (keyword == "type") {
      const bool whole = value.is_number() && std::fmod(value.get<double>(), 1) == 0;
      return std::any_of(rule.begin(), rule.end(), [&](const Value& name) {
        return name == value.type_name() || (name == "integer" && whole);
      });
    }
    if (keyword != "anyOf" && keyword != "oneOf" && keyword != "allOf") return true;
    const size_t count = std::count_if(rule.begin(), rule.end(),
                                       [&](const Value& option) { return holds(option, value); });
    return keyword == "anyOf" ? count > 0 : count == (keyword == "oneOf" ? 1 : rule.size());
  }

  static bool string_holds(const Value& schema, const std::string& text) {
    const size_t length =
        std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
    if (length < schema.value("minLength", 0U) || length > schema.value("maxLength", SIZE_MAX)) {
      return false;
    }
    return matches(schema.value("pattern", ""), text);
  }

 public:
  static bool matches(const std::string& pattern, const std::string& text) {
    int error = 0;
    size_t offset = 0;
    pcre2_code* code =
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()), pattern.size(),
                      PCRE2_UTF | PCRE2_UCP | PCRE2_DOLLAR_ENDONLY, &error, &offset, nullptr);
    pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
    const int found = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.c_str()), text.size(), 0,
                                  0, match, nullptr);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return found >= 0;
  }

 private:
  bool array_holds(const Value& schema, const Value& items) const {
    const Value first = schema.value("prefixItems", Value::array());
    const Value others = schema.value("items", Value(true));
    for (size_t at = 0; at < items.size(); ++at) {
      if (!holds(at < first.size() ? first[at] : others, items[at])) return false;
      if (schema.value("uniqueItems", false) &&
          std::count(items.begin(), items.end(), items[at]) > 1)
        return false;
    }
    const auto is_sought = [&](const Value& item) { return holds(schema["contains"], item); };
    if (schema.contains("contains") &&
        std::count_if(items.begin(), items.end(), is_sought) < schema.value("minContains", 1))
      return false;
    return items.size() >= schema.value("minItems", 0U) &&
           items.size() <= schema.value("maxItems", SIZE_MAX);
  }

  bool member_holds(const Value& schema, const std::string& name, const Value& value) const {
    const Value properties = schema.value("properties", Value::object());
    const Value patterns = schema.value("patternProperties", Value::object());
    Value all = Value::array();
    if (properties.contains(name)) all.push_back(properties[name]);
    for (const auto& entry : patterns.items()) {
      if (matches(entry.key(), name)) all.push_back(entry.value());
    }
    if (all.empty()) all.push_back(schema.value("additionalProperties", Value(true)));
    return holds_for_any("allOf", all, value) &&
           holds(schema.value("propertyNames", Value(true)), name);
  }

  bool object_holds(const Value& schema, const Value& object) const {
    const Value dependencies = schema.value("dependentRequired", Value::object());
    Value required = schema.value("required", Value::array());
    for (const auto& entry : object.items()) {
      if (!member_holds(schema, entry.key(), entry.value())) return false;
      for (const Value& name : dependencies.value(entry.key(), Value::array()))
        required.push_back(name);
    }
    return object.size() >= schema.value("minProperties", 0U) &&
           object.size() <= schema.value("maxProperties", SIZE_MAX) &&
           std::all_of(required.begin(), required.end(),
                       [&](const Value& name) { return object.contains(name.get<std::string>()); });
  }

  Value root_;
};

}  // namespace lathe::grammar
