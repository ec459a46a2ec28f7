#include "text/grammar/alternatives.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/strings.h"

namespace lathe::grammar {
namespace {

constexpr size_t kMaxAlternatives = 4096;
constexpr size_t kMaxIndirections = 128;

void check_count(size_t alternatives) {
  if (alternatives > kMaxAlternatives) {
    fail<SchemaError>("`anyOf` and `oneOf` give a value more than {} alternatives; use fewer",
                      kMaxAlternatives);
  }
}

bool apart(Counts a, Counts b) { return a.max < b.min || b.max < a.min; }

bool is_below(const Rules& a, const Rules& b) {
  if (!a.maximum || !b.minimum) return false;
  if (a.maximum->value == b.minimum->value) return a.maximum->exclusive || b.minimum->exclusive;
  return a.maximum->value < b.minimum->value;
}

}  // namespace

std::vector<const Rules*> Alternatives::of(const AllOf& schemas, bool exact) {
  Terms terms(1);
  for (const Schema* schema : schemas) terms = multiply(terms, expand(*schema, exact, 0));
  return transformed(terms, [this](const AllOf& term) { return &merge(term); });
}

const Alternatives::Terms& Alternatives::expand(const Schema& schema, bool exact, size_t depth) {
  const auto [entry, is_new] = expanded_[exact ? 1 : 0].try_emplace(&schema);
  std::optional<Terms>& result = entry->second;
  if (result) return *result;
  if (!is_new) {
    static const Terms anything(1);
    if (!strict_) return anything;
    document_.refuse(schema.source, "$ref",
                     "it leads back here without entering an array or object");
  }
  if (depth > kMaxIndirections) {
    document_.refuse(schema.source, "",
                     fmt::format("it lies behind more than {} references", kMaxIndirections));
  }
  const Terms own = {schema.has_rules ? AllOf{&schema} : AllOf{}};
  Terms terms = schema.all_of_first ? Terms(1) : own;
  for (const Schema* part : schema.all_of) terms = multiply(terms, expand(*part, exact, depth + 1));
  if (schema.all_of_first) terms = multiply(terms, own);
  const auto choose = [&](const std::vector<const Schema*>& list, bool exclusive) {
    std::vector<Terms> options;
    size_t count = 0;
    for (const Schema* option : list) {
      options.push_back(multiply(terms, expand(*option, exact, depth + 1)));
      check_count(count += options.back().size());
    }
    if (exclusive) separate(schema, options);
    terms.clear();
    for (const Terms& option : options) terms.insert(terms.end(), option.begin(), option.end());
  };
  for (const std::vector<const Schema*>& list : schema.any_of) choose(list, false);
  if (!schema.one_of.empty()) choose(schema.one_of, exact);
  met_contradiction_ = met_contradiction_ || terms.empty();
  return result.emplace(std::move(terms));
}

Alternatives::Terms Alternatives::multiply(const Terms& left, const Terms& right) {
  Terms product;
  std::set<AllOf> known;
  for (const AllOf& a : left) {
    for (const AllOf& b : right) {
      budget_.spend(4 + a.size() + b.size());
      AllOf both = joined(a, b);
      unsigned types = kAnyType;
      for (const Schema* schema : both) types &= schema->rules.types;
      if (types == 0) continue;
      if (left.size() * right.size() == 1 || known.insert(by_address(both)).second) {
        product.push_back(std::move(both));
      }
    }
  }
  check_count(product.size());
  return product;
}

const Rules& Alternatives::merge(const AllOf& term) {
  if (term.size() == 1) return term.front()->rules;
  const auto [entry, is_new] = merged_.try_emplace(term);
  if (!is_new) return entry->second;
  for (const Schema* schema : term) {
    budget_.spend(entry->second.cost_of_adding(schema->rules));
    entry->second.intersect(schema->rules);
  }
  return entry->second;
}

// Has each option exclude the others.
void Alternatives::separate(const Schema& schema, std::vector<Terms>& options) {
  std::vector<const Rules*> all;
  for (const Schema* option : schema.one_of) {
    for (const AllOf& term : expand(*option, false, 0)) all.push_back(&merge(term));
  }
  // The usual ways to tell many options apart need no look at each pair.
  if (options.size() == 1 || differ_in_constants(all) || differ_in_a_property(all)) return;
  for (size_t option = 0; option < options.size(); ++option) {
    budget_.spend(32 + options.size());
    Schema& others = exclusions_.emplace_back();
    others.rules.one_of_source = others.source = schema.source;
    for (size_t other = 0; other < options.size(); ++other) {
      if (other != option) others.rules.excluded.push_back(schema.one_of[other]);
    }
    for (AllOf& term : options[option]) term.push_back(&others);
  }
}

// Whether each takes only constants, and no two take the same.
bool Alternatives::differ_in_constants(const std::vector<const Rules*>& alternatives) {
  const auto by_value = [](const Scalar* a, const Scalar* b) { return *a < *b; };
  std::set<const Scalar*, decltype(by_value)> seen;
  for (const Rules* rules : alternatives) {
    budget_.spend(rules->size());
    if (!rules->values) return false;
    for (const Scalar& value : *rules->values) {
      if (!seen.insert(&value).second) return false;
    }
  }
  return true;
}

// Whether all are objects that require one property, and differ in its constants.
bool Alternatives::differ_in_a_property(const std::vector<const Rules*>& alternatives) {
  for (const std::string& name : alternatives.front()->required) {
    std::vector<const Rules*> values;
    const auto add_values = [&](const Rules* rules) {
      budget_.spend(1 + rules->steps_to_find(name));
      if (rules->types != kObject || !rules->required.contains(name)) return false;
      for (const Rules* value : of(rules->property(name), false)) values.push_back(value);
      return true;
    };
    if (std::ranges::all_of(alternatives, add_values) && differ_in_constants(values)) {
      return true;
    }
  }
  return false;
}

bool Alternatives::disjoint(const AllOf& a, const AllOf& b, int depth) {
  const std::vector<const Rules*> others = of(b, false);
  for (const Rules* mine : of(a, false)) {
    for (const Rules* theirs : others) {
      if (!disjoint(*mine, *theirs, depth)) return false;
    }
  }
  return true;
}

bool Alternatives::disjoint(const Rules& a, const Rules& b, int depth) {
  if (const auto& values = a.values ? a.values : b.values) {
    return std::none_of(values->begin(), values->end(), [&](const Scalar& value) {
      budget_.spend(1 + steps_for(value.text));
      return b.admits(value) && a.admits(value);
    });
  }
  budget_.spend(1);
  unsigned shared = a.types & b.types;
  if (is_below(a, b) || is_below(b, a)) shared &= ~kNumber;
  if (apart(a.length, b.length)) shared &= ~kString;
  if (apart(a.item_count, b.item_count)) shared &= ~kArray;
  if (apart(a.property_count, b.property_count)) shared &= ~kObject;
  if (shared == 0 || depth == 0) return shared == 0;
  if (shared == kObject) return objects_disjoint(a, b, depth);
  return shared == kArray && std::max(a.item_count.min, b.item_count.min) > 0 &&
         disjoint(a.item(0), b.item(0), depth - 1);
}

bool Alternatives::objects_disjoint(const Rules& a, const Rules& b, int depth) {
  return lacks_required(a, b, depth) || lacks_required(b, a, depth);
}

// Whether `b` takes no value that `a` could give a member that it requires.
bool Alternatives::lacks_required(const Rules& a, const Rules& b, int depth) {
  return std::ranges::any_of(a.required, [&](const std::string& name) {
    budget_.spend(a.steps_to_find(name) + b.steps_to_find(name));
    return disjoint(a.property(name), b.property(name), depth - 1);
  });
}

}  // namespace lathe::grammar
