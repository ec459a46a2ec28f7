#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/grammar/dfa.h"
#include "text/grammar/document.h"
#include "text/grammar/node.h"
#include "text/grammar/numbers.h"
#include "text/grammar/regex.h"

namespace lathe::grammar {

// Bits of a set. A number is an integer or a fraction.
constexpr unsigned kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32,
                   kObject = 64;
constexpr unsigned kNumber = kInteger | kFraction;
constexpr unsigned kAnyType = 127;

struct Scalar {
  explicit Scalar(const Json& value);
  // By value, so that 1 is 1.0.
  bool operator<(const Scalar& other) const;

  unsigned type = kNull;
  long double number = 0;
  std::string text;       // of a string
  size_t characters = 0;  // in `text`
  std::string json;
};

// Just those of the values that are strings.
Dfa strings_among(const std::set<Scalar>& values, Budget& budget);

inline Counts overlap(Counts a, Counts b) {
  return {std::max(a.min, b.min), std::min(a.max, b.max)};
}

struct Schema;
// The schema `false`.
const Schema* no_value();
// A value must be valid under each of them.
using AllOf = std::vector<const Schema*>;
// Those of `a`, and then the others of `b`.
AllOf joined(AllOf a, const AllOf& b);
AllOf by_address(AllOf schemas);
using Patterns = std::vector<std::shared_ptr<const Dfa>>;

// One schema's `patternProperties`, with its `additionalProperties`.
struct KeyPatterns {
  std::vector<std::pair<const SchemaRegex*, const Schema*>> matching;
  AllOf otherwise;
  const Json* source = nullptr;  // for errors

  // Those of `matching` alone.
  AllOf matched_by(const std::string& name) const;
};

// What a schema asks of a value, apart from the other schemas that it applies to the same value.
struct Rules {
  // Adds the other's demands.
  void intersect(const Rules& other);
  void raise_minimum(Bound bound);
  void lower_maximum(Bound bound);
  // Does nothing to a name that is there already.
  void declare(const std::string& name, const AllOf& schemas);
  void require(const std::string& name);

  // Leaves out the patterns.
  bool admits(const Scalar& value) const;
  const AllOf& item(size_t index) const;
  AllOf property(const std::string& name) const;
  // The most work that `property` takes.
  size_t steps_to_find(const std::string& name) const;
  // A measure of the work of copying them.
  size_t size() const;
  // The work of `intersect`, in which each of the other's names and items gets our rules for
  // others.
  size_t cost_of_adding(const Rules& other) const;

  unsigned types = kAnyType;
  std::optional<std::set<Scalar>> values;
  std::optional<Bound> minimum;
  std::optional<Bound> maximum;
  Divisor divisor;
  Counts length;
  Patterns patterns;
  std::vector<const SchemaRegex*> regexes;  // those of the patterns that every validator checks
  const Json* pattern_source = nullptr;     // for errors

  Counts item_count;
  std::vector<AllOf> first_items;
  AllOf other_items;
  const Json* unique_source = nullptr;  // the schema that asks for distinct items, if any does

  std::map<std::string, AllOf> properties;
  std::set<std::string> required;
  std::vector<std::string> property_order;  // those two, as the schemas list them
  std::vector<std::string> required_order;
  AllOf other_properties;
  std::vector<const KeyPatterns*> key_patterns;  // also for names that are not in `properties`
  AllOf key_names;
  Counts property_count;
  bool lists_properties = false;
  bool mentions_others = false;

  // The value must satisfy none of these. Without them, the rules take more than the schema does.
  AllOf excluded;
  const Json* one_of_source = nullptr;  // if some are the other options of a `oneOf`
  bool is_derived = false;              // they only serve to keep a larger value out of a schema
  std::shared_ptr<const Fault> fault;   // a keyword that is missing from these rules
};

struct Schema {
  const Json* source = nullptr;  // for errors
  bool has_rules = false;
  Rules rules;
  AllOf all_of;
  bool all_of_first = false;  // it is written before `properties`, and so its members come first
  std::vector<std::vector<const Schema*>> any_of;  // one of each list
  std::vector<const Schema*> one_of;
};

}  // namespace lathe::grammar
