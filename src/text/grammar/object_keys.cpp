#include "text/grammar/object_keys.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/strings.h"

namespace lathe::grammar {
namespace {

constexpr size_t kMaxKeyPatterns = 32;  // a label has a bit for each

// A schema that describes its keys and is silent on others is valid with them, but seldom means
// to invite them.
bool invites_any_key(const Rules& rules) {
  if (rules.mentions_others) return true;
  return rules.key_patterns.empty() &&
         (!rules.lists_properties || rules.property_count.min > rules.properties.size());
}

}  // namespace

std::vector<const Rules*> ObjectKeys::kinds_of_name(const Rules& rules) {
  std::vector<const Rules*> kinds = exclusions_.of(rules.key_names);
  const auto is_faulty = [](const Rules* kind) { return kind->fault != nullptr; };
  if (!kinds.empty() && std::ranges::all_of(kinds, is_faulty)) throw Fault(*kinds[0]->fault);
  std::erase_if(kinds,
                [&](const Rules* kind) { return is_faulty(kind) || (kind->types & kString) == 0; });
  return kinds;
}

AllOf ObjectKeys::schemas_under(const Rules& rules, const std::string& name) {
  budget_.spend(rules.steps_to_find(name));
  if (rules.key_names.empty()) return rules.property(name);
  const std::u32string text = characters_of(name);
  const Scalar key{Json(name)};
  for (const Rules* kind : kinds_of_name(rules)) {
    budget_.spend((1 + kind->patterns.size()) * (1 + text.size()));
    const auto matches = [&](const auto& dfa) { return dfa->matches(text); };
    if (kind->admits(key) && std::ranges::all_of(kind->patterns, matches))
      return rules.property(name);
  }
  return {no_value()};
}

// Those of any kind, with a length that suits every kind.
Dfa ObjectKeys::allowed_names(const Rules& rules, Counts& length) {
  Dfa refused = Dfa::over(all_characters());
  for (const Rules* kind : kinds_of_name(rules)) {
    Dfa names = kind->values ? strings_among(*kind->values, budget_) : Dfa::over(all_characters());
    for (const auto& pattern : kind->patterns) names = names.intersect(*pattern, budget_);
    refused = refused.intersect(names.complement(all_characters(), budget_), budget_);
    length = overlap(length, kind->length);
  }
  return refused.complement(all_characters(), budget_);
}

Dfa ObjectKeys::labelled_by_patterns(const Rules& rules, Dfa keys) {
  size_t bit = 0;
  for (const KeyPatterns* group : rules.key_patterns) {
    for (const auto& [regex, schema] : group->matching) {
      if (bit == kMaxKeyPatterns)
        fail<SchemaError>("an object may have {} patterns at most", kMaxKeyPatterns);
      Budget budget(kMaxRegexSteps, &budget_);
      keys = keys.intersect(regex->matches.labelling(regex->settled, 1U << bit++, budget), budget);
    }
  }
  return keys;
}

// Gives each key the number of its value's schemas, and drops those that can have no value.
std::vector<AllOf> ObjectKeys::number_labels(const Rules& rules, Dfa& keys) {
  std::vector<AllOf> values;
  const auto number = [&](uint32_t matched) -> std::optional<uint32_t> {
    if (matched == 0 && !invites_any_key(rules)) return std::nullopt;
    AllOf schemas = rules.other_properties;
    for (const KeyPatterns* group : rules.key_patterns) {
      AllOf own;
      for (const auto& [regex, schema] : group->matching) {
        if ((std::exchange(matched, matched >> 1) & 1) != 0) own.push_back(schema);
      }
      schemas = joined(schemas, own.empty() ? group->otherwise : own);
    }
    if (exclusions_.of(schemas).empty()) return std::nullopt;
    values.push_back(std::move(schemas));
    return values.size() - 1;
  };
  std::map<uint32_t, std::optional<uint32_t>> numbers;
  for (Dfa::State& state : keys.states) {
    if (!state.accepts) continue;
    const auto [entry, is_new] = numbers.try_emplace(state.label);
    if (is_new) entry->second = number(state.label);
    state.accepts = entry->second.has_value();
    state.label = entry->second.value_or(0);
  }
  return values;
}

FurtherKeys ObjectKeys::further(const Rules& rules, const Dfa& writable,
                                StringReader::Escapes escapes) {
  if (rules.key_patterns.empty() && !invites_any_key(rules)) return {};
  if (rules.key_patterns.empty() && rules.key_names.empty()) {
    std::shared_ptr<const StringReader>& reader = readers_[&writable];
    if (!reader) reader = std::make_shared<StringReader>(writable, Counts{}, escapes, budget_);
    return {reader, {rules.other_properties}};
  }
  try {
    std::vector<std::u32string> named = transformed(rules.property_order, characters_of);
    for (const std::string& name : rules.required) named.push_back(characters_of(name));
    Counts length;
    Dfa keys = Dfa::of_words(named, budget_).complement(all_characters(), budget_);
    keys = keys.intersect(allowed_names(rules, length), budget_).intersect(writable, budget_);
    keys = labelled_by_patterns(rules, std::move(keys));
    std::vector<AllOf> values = number_labels(rules, keys);
    Budget budget(kMaxRegexSteps, &budget_);
    const auto reader = std::make_shared<const StringReader>(keys, length, escapes, budget);
    if (!reader->is_satisfiable()) return {};
    const size_t lacking = rules.property_count.min -
                           std::min<size_t>(rules.property_count.min, rules.required.size());
    return {reader, std::move(values), true, reader->has_texts(lacking, budget)};
  } catch (const Fault&) {
    throw;
  } catch (const SchemaError& error) {
    if (rules.key_patterns.empty()) throw Fault(rules.key_names[0]->source, "", error.what());
    throw Fault(rules.key_patterns[0]->source, "patternProperties", error.what());
  }
}

}  // namespace lathe::grammar
