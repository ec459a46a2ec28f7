#include "text/grammar/violations.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/strings.h"

namespace lathe::grammar {

class Violations::Finder {
 public:
  Finder(Violations& owner, const Rules& other, const Rules& own)
      : owner_(owner), other_(other), own_(own) {}

  std::vector<Rules> run() {
    unsigned foreign = ~other_.types;
    if (own_.values) {
      add_refused_values();
    } else {
      // A number cannot be kept from being whole.
      if ((foreign & kInteger) == 0) foreign &= ~kFraction;
      add(foreign, [](Rules&) {});
      if (other_.values) add_unlisted_values();
      add_numbers();
      add_counts(kString, &Rules::length);
    }
    if (shares(kString)) add_patterns();
    if (shares(kArray)) add_arrays();
    if (shares(kObject)) add_objects();
    return std::move(found_);
  }

 private:
  bool shares(unsigned type) const { return (own_.types & other_.types & type) != 0; }

  template <class Edit>
  void add(unsigned types, Edit edit) {
    owner_.budget_.spend(16);
    Rules rules;
    rules.types = types & own_.types;
    if (rules.types == 0) return;
    edit(rules);
    if (!owner_.alternatives_.disjoint(own_, rules, 0)) found_.push_back(std::move(rules));
  }

  std::set<Scalar> refused_among(std::set<Scalar> values) const {
    std::erase_if(values, [&](const Scalar& value) { return other_.admits(value); });
    return values;
  }

  void add_refused_values() {
    owner_.budget_.spend(own_.size());
    add(kAnyType, [&](Rules& rules) { rules.values = refused_among(*own_.values); });
  }

  void add_unlisted_values() {
    const std::set<Scalar>& listed = *other_.values;
    owner_.budget_.spend(other_.size());
    add(other_.types & (kNull | kBoolean), [&](Rules& rules) {
      rules.values = refused_among({Scalar(Json()), Scalar(Json(false)), Scalar(Json(true))});
    });
    add(other_.types & kString,
        [&](Rules& rules) { rules.patterns = {owner_.other_strings(listed)}; });
    if ((other_.types & kNumber) == 0) return;
    std::set<long double> numbers;
    for (const Scalar& value : listed) {
      if ((value.type & kNumber) != 0) numbers.insert(value.number);
    }
    std::optional<Bound> below;
    for (const long double number : numbers) {
      add_between(below, Bound{number, true});
      below = Bound{number, true};
    }
    add_between(below, std::nullopt);
  }

  void add_between(std::optional<Bound> minimum, std::optional<Bound> maximum) {
    const bool has_integer =
        !minimum || !maximum || std::floor(minimum->value) + 1 < maximum->value;
    if (!has_integer && (own_.types & kFraction) == 0) return;
    add(kNumber, [&](Rules& rules) {
      rules.minimum = minimum;
      rules.maximum = maximum;
    });
  }

  void add_numbers() {
    if (!shares(kNumber)) return;
    if (const auto& bound = other_.minimum)
      add_between(std::nullopt, Bound{bound->value, !bound->exclusive});
    if (const auto& bound = other_.maximum)
      add_between(Bound{bound->value, !bound->exclusive}, std::nullopt);
  }

  void add_counts(unsigned type, Counts Rules::*counts) {
    if (!shares(type)) return;
    const auto [min, max] = other_.*counts;
    if (min > 0) add(type, [&, min = min](Rules& rules) { (rules.*counts).max = min - 1; });
    if (max != kUnbounded)
      add(type, [&, max = max](Rules& rules) { (rules.*counts).min = max + 1; });
  }

  void add_patterns() {
    for (const SchemaRegex* regex : other_.regexes) {
      if (is_among(regex, own_.regexes)) continue;
      add(kString, [&](Rules& rules) { rules.patterns = {owner_.complement(*regex)}; });
    }
  }

  // What an item or member with its own schemas must also satisfy to fail the others, if it can.
  std::optional<AllOf> breach(const AllOf& others, const AllOf& own) {
    owner_.budget_.spend(1 + others.size() * own.size());
    const auto is_own = [&](const Schema* schema) { return is_among(schema, own); };
    if (std::ranges::all_of(others, is_own) || owner_.alternatives_.of(own, false).empty())
      return std::nullopt;
    if (owner_.alternatives_.disjoint(own, others, 0)) return AllOf();
    AllOf negated = {owner_.negation(others)};
    return owner_.may_hold_(joined(own, negated)) ? std::optional(std::move(negated))
                                                  : std::nullopt;
  }

  void add_arrays() {
    add_counts(kArray, &Rules::item_count);
    const size_t kinds = std::max(other_.first_items.size(), own_.first_items.size()) + 1;
    for (size_t at = 0; at < kinds && at < own_.item_count.max; ++at) {
      const std::optional<AllOf> item = breach(other_.item(at), own_.item(at));
      if (!item) continue;
      owner_.budget_.spend(4 * at);
      add(kArray, [&](Rules& rules) {
        rules.item_count.min = at + 1;
        rules.first_items.resize(at);
        rules.first_items.push_back(*item);
      });
      if (item->empty()) return;  // a longer array has this item too
    }
  }

  void add_without(const std::string& name) {
    add(kObject, [&](Rules& rules) { rules.declare(name, {no_value()}); });
  }

  void add_with_breach(const std::string& name) {
    owner_.budget_.spend(4 + other_.steps_to_find(name) + own_.steps_to_find(name));
    const std::optional<AllOf> member = breach(other_.property(name), own_.property(name));
    if (!member) return;
    add(kObject, [&](Rules& rules) {
      rules.declare(name, *member);
      rules.require(name);
    });
  }

  void add_objects() {
    owner_.budget_.spend(other_.size());
    if (owner_.alternatives_.objects_disjoint(own_, other_, 1)) return add(kObject, [](Rules&) {});
    const auto is_listed = [&](const std::string& name) {
      return own_.properties.contains(name) || own_.required.contains(name);
    };
    // To do without a member that would not be written anyway loses nothing.
    const auto unlisted = std::ranges::find_if_not(other_.required_order, is_listed);
    if (unlisted != other_.required_order.end() && own_.lists_properties && !own_.mentions_others &&
        other_.excluded.empty()) {
      return add_without(*unlisted);
    }
    const size_t before = found_.size();
    for (const std::string& name : other_.required_order) {
      if (!own_.required.contains(name)) add_without(name);
    }
    for (const std::string& name : own_.property_order) add_with_breach(name);
    for (const std::string& name : own_.required_order) {
      if (!own_.properties.contains(name)) add_with_breach(name);
    }
    add_counts(kObject, &Rules::property_count);
    if (found_.size() > before || !owner_.may_invent_ || !other_.excluded.empty()) return;
    for (const std::string& name : other_.property_order) {
      if (!is_listed(name) && found_.size() == before) add_with_breach(name);
    }
  }

  Violations& owner_;
  const Rules& other_;
  const Rules& own_;
  std::vector<Rules> found_;
};

Violations::Violations(Alternatives& alternatives, Trial may_hold, bool may_invent, Budget& budget)
    : alternatives_(alternatives),
      may_hold_(std::move(may_hold)),
      may_invent_(may_invent),
      budget_(budget) {}

std::vector<Rules> Violations::of(const Rules& other, const Rules& own) {
  return Finder(*this, other, own).run();
}

const Schema* Violations::negation(const AllOf& schemas) {
  const auto [entry, is_new] = negations_.try_emplace(schemas);
  Schema& negated = entry->second;
  if (!is_new) return &negated;
  budget_.spend(64 + schemas.size());
  Schema& all = conjunctions_.emplace_back();
  all.all_of = schemas;
  negated.source = all.source = no_value()->source;
  negated.has_rules = negated.rules.is_derived = true;
  negated.rules.excluded = {&all};
  return &negated;
}

std::shared_ptr<const Dfa> Violations::complement(const SchemaRegex& regex) {
  std::shared_ptr<const Dfa>& dfa = complements_[&regex];
  if (!dfa) dfa = std::make_shared<Dfa>(regex.matches.complement(regex.settled, budget_));
  return dfa;
}

std::shared_ptr<const Dfa> Violations::other_strings(const std::set<Scalar>& values) {
  std::shared_ptr<const Dfa>& dfa = complements_[&values];
  if (!dfa)
    dfa =
        std::make_shared<Dfa>(strings_among(values, budget_).complement(all_characters(), budget_));
  return dfa;
}

}  // namespace lathe::grammar
