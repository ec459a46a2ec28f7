#include "text/grammar/schema.h"
#include "text/grammar/budget.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <tuple>

namespace lathe::grammar {
namespace {

template <class Item>
void append(std::vector<Item>& list, const std::vector<Item>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

bool is_ordered(long double low, long double high, bool exclusive) {
  return exclusive ? low < high : low <= high;
}

}  // namespace

Dfa strings_among(const std::set<Scalar>& values, Budget& budget) {
  std::vector<std::u32string> words;
  for (const Scalar& value : values) {
    if (value.type == kString) words.push_back(characters_of(value.text));
  }
  return Dfa::of_words(words, budget);
}

const Schema* no_value() {
  static const Json source = false;
  static const Schema schema = [] {
    Schema made;
    made.source = &source;
    made.has_rules = true;
    made.rules.types = 0;
    return made;
  }();
  return &schema;
}

AllOf joined(AllOf a, const AllOf& b) {
  std::set<const Schema*> others(b.begin(), b.end());
  for (const Schema* schema : a) others.erase(schema);
  for (const Schema* schema : b) {
    if (others.erase(schema) > 0) a.push_back(schema);
  }
  return a;
}

AllOf by_address(AllOf schemas) {
  std::ranges::sort(schemas, std::less<>());
  return schemas;
}

AllOf KeyPatterns::matched_by(const std::string& name) const {
  const std::u32string text = characters_of(name);
  AllOf schemas;
  for (const auto& [regex, schema] : matching) {
    if (regex->matches.matches(text)) schemas.push_back(schema);
  }
  return schemas;
}

Scalar::Scalar(const Json& value) : json(dump_json(value)) {
  if (value.is_string()) {
    type = kString;
    text = value.get<std::string>();
    characters = std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  } else if (value.is_boolean()) {
    type = kBoolean;
    number = value.get<bool>() ? 1 : 0;
  } else if (value.is_number()) {
    number = value.get<long double>();
    type = number == std::trunc(number) ? kInteger : kFraction;
  }
}

bool Scalar::operator<(const Scalar& other) const {
  return std::tie(type, number, text) < std::tie(other.type, other.number, other.text);
}

void Rules::intersect(const Rules& other) {
  types &= other.types;
  if (values && other.values) {
    std::erase_if(*values, [&](const Scalar& value) { return !other.values->contains(value); });
  } else if (other.values) {
    values = other.values;
  }
  if (other.minimum) raise_minimum(*other.minimum);
  if (other.maximum) lower_maximum(*other.maximum);
  divisor = divisor.with(other.divisor);
  length = overlap(length, other.length);
  append(patterns, other.patterns);
  append(regexes, other.regexes);
  if (other.pattern_source != nullptr) pattern_source = other.pattern_source;

  item_count = overlap(item_count, other.item_count);
  first_items.resize(std::max(first_items.size(), other.first_items.size()), other_items);
  for (size_t at = 0; at < first_items.size(); ++at) append(first_items[at], other.item(at));
  append(other_items, other.other_items);
  if (other.unique_source != nullptr) unique_source = other.unique_source;

  for (const std::string& name : other.property_order) declare(name, property(name));
  for (auto& [name, schemas] : properties) append(schemas, other.property(name));
  append(other_properties, other.other_properties);
  for (const std::string& name : other.required_order) require(name);
  append(key_patterns, other.key_patterns);
  append(key_names, other.key_names);
  property_count = overlap(property_count, other.property_count);
  lists_properties = lists_properties || other.lists_properties;
  mentions_others = mentions_others || other.mentions_others;

  append(excluded, other.excluded);
  if (other.one_of_source != nullptr) one_of_source = other.one_of_source;
  is_derived = is_derived || other.is_derived;
  if (!fault) fault = other.fault;
}

void Rules::raise_minimum(Bound bound) {
  if (!minimum || is_ordered(minimum->value, bound.value, !bound.exclusive)) minimum = bound;
}

void Rules::lower_maximum(Bound bound) {
  if (!maximum || is_ordered(bound.value, maximum->value, !bound.exclusive)) maximum = bound;
}

void Rules::declare(const std::string& name, const AllOf& schemas) {
  if (properties.try_emplace(name, schemas).second) property_order.push_back(name);
}

void Rules::require(const std::string& name) {
  if (required.insert(name).second) required_order.push_back(name);
}

bool Rules::admits(const Scalar& value) const {
  if ((types & value.type) == 0 || (values && !values->contains(value))) return false;
  if (value.type == kString)
    return length.min <= value.characters && value.characters <= length.max;
  if ((value.type & kNumber) == 0) return true;
  return divisor.divides(value.number) &&
         (!minimum || is_ordered(minimum->value, value.number, minimum->exclusive)) &&
         (!maximum || is_ordered(value.number, maximum->value, maximum->exclusive));
}

const AllOf& Rules::item(size_t index) const {
  return index < first_items.size() ? first_items[index] : other_items;
}

AllOf Rules::property(const std::string& name) const {
  if (const auto found = properties.find(name); found != properties.end()) return found->second;
  AllOf schemas = other_properties;
  for (const KeyPatterns* group : key_patterns) {
    const AllOf matched = group->matched_by(name);
    append(schemas, matched.empty() ? group->otherwise : matched);
  }
  return schemas;
}

size_t Rules::size() const {
  size_t total = 16 + 4 * first_items.size() + excluded.size() + patterns.size();
  if (values) {
    for (const Scalar& value : *values) total += 4 + steps_for(value.json);
  }
  for (const auto& entry : properties) total += 4 + steps_for(entry.first);
  for (const std::string& name : required) total += 4 + steps_for(name);
  return total;
}

size_t Rules::steps_to_find(const std::string& name) const {
  size_t steps = steps_for(name) + other_properties.size();
  for (const KeyPatterns* group : key_patterns)
    steps += group->matching.size() * (1 + name.size() / 4);
  return steps;
}

size_t Rules::cost_of_adding(const Rules& other) const {
  size_t steps = size() + other.size() + other.first_items.size() * other_items.size();
  for (const std::string& name : other.property_order) steps += steps_to_find(name);
  for (const std::string& name : property_order) steps += other.steps_to_find(name);
  return steps;
}

}  // namespace lathe::grammar
