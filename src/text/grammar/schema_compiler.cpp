#include "text/grammar/schema_compiler.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "text/grammar/alternatives.h"
#include "text/grammar/combinators.h"
#include "text/grammar/containers.h"
#include "text/grammar/numbers.h"
#include "text/grammar/schema_reader.h"
#include "text/grammar/strings.h"

namespace lathe::grammar {
namespace {

// The texts after which a reader finds the terminator first where it was written.
Dfa texts_before(const std::u32string& terminator) {
  if (terminator.empty()) return Dfa::over(all_characters());
  Dfa dfa = Dfa::avoiding({terminator}, all_characters());
  const std::u32string_view all_but_last(terminator.data(), terminator.size() - 1);
  for (uint32_t state = 0; state < dfa.states.size(); ++state) {
    dfa.states[state].accepts = dfa.walk(state, all_but_last).has_value();
  }
  return dfa;
}

// Makes a node for each set of schemas that applies to some value. It works from a queue, so
// recursion in the schema needs none here.
class SchemaCompiler {
 public:
  SchemaCompiler(const Json& schema, const Json& root, bool strict,
                 std::optional<std::string> terminator)
      : schema_(schema),
        strict_(strict),
        terminator_(std::move(terminator)),
        any_text_(texts_before(characters_of(terminator_.value_or("")))),
        document_(schema, root, budget_),
        reader_(document_, strict, budget_),
        alternatives_(document_, budget_) {}

  std::shared_ptr<const Node> run() {
    auto root = std::make_shared<Choice>();
    fill(*root, {&reader_.read(schema_)}, terminator_.has_value());
    for (; !unfilled_.empty(); unfilled_.pop_front()) {
      fill(*unfilled_.front().first, *unfilled_.front().second, false);
    }
    measure();
    root->nesting = root->least_nesting();
    if (!root->fits(0)) {
      document_.refuse(
          &schema_, "",
          fmt::format("no value that can be written in {} levels satisfies it", kMaxNesting));
    }
    root->owned.assign(nodes_.begin(), nodes_.end());
    root->steps = budget_.spent();
    return root;
  }

 private:
  using Escapes = StringReader::Escapes;

  template <class Kind, class... Arguments>
  Kind* add(Arguments&&... arguments) {
    budget_.spend(16);
    auto node = std::make_shared<Kind>(std::forward<Arguments>(arguments)...);
    node->nesting = kNever;
    nodes_.push_back(node);
    return node.get();
  }

  // Lowers each node's nesting until none changes. One that needs itself is left at `kNever`.
  void measure() {
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t index = nodes_.size(); index-- > 0;) {
        auto& node = *nodes_[index];
        if (node.nesting == 0) continue;
        const uint32_t nesting = node.least_nesting();
        changed = std::exchange(node.nesting, nesting) != nesting || changed;
      }
    }
  }

  const Node* value(AllOf schemas) {
    budget_.spend(4 + schemas.size());
    std::sort(schemas.begin(), schemas.end(), std::less<>());
    schemas.erase(std::unique(schemas.begin(), schemas.end()), schemas.end());
    const auto [entry, is_new] = values_.try_emplace(std::move(schemas));
    if (is_new) {
      entry->second = add<Choice>();
      unfilled_.emplace_back(entry->second, &entry->first);
    }
    return entry->second;
  }

  void fill(Choice& choice, const AllOf& schemas, bool bare) {
    for (const Rules* rules : alternatives_.of(schemas, strict_)) {
      const auto [entry, is_new] = typed_.try_emplace({rules, bare});
      if (is_new) entry->second = nodes_for(*rules, bare);
      choice.parts.insert(choice.parts.end(), entry->second.begin(), entry->second.end());
    }
  }

  // One for each type.
  std::vector<const Node*> nodes_for(const Rules& rules, bool bare) {
    budget_.spend(rules.size());
    if (rules.values) return {constants(rules, bare)};
    const auto has = [&](unsigned type) { return (rules.types & type) != 0; };
    std::vector<const Node*> nodes;
    if (has(kNull)) nodes.push_back(add<Literals>(std::vector<std::string>{"null"}));
    if (has(kBoolean)) nodes.push_back(add<Literals>(std::vector<std::string>{"true", "false"}));
    if (has(kNumber))
      nodes.push_back(add<NumberValue>(!has(kFraction), rules.minimum, rules.maximum));
    if (has(kString)) nodes.push_back(string(rules, bare));
    if (has(kArray)) nodes.push_back(array(rules));
    if (has(kObject)) nodes.push_back(object(rules));
    return nodes;
  }

  const Node* constants(const Rules& rules, bool bare) {
    std::vector<std::string> texts;
    for (const Scalar& scalar : *rules.values) {
      if (!rules.admits(scalar)) continue;
      if (scalar.type == kString && !matches_patterns(rules, characters_of(scalar.text))) continue;
      texts.push_back(bare && scalar.type == kString ? scalar.text : scalar.json);
    }
    return add<Literals>(std::move(texts));
  }

  bool matches_patterns(const Rules& rules, const std::u32string& text) {
    budget_.spend(rules.patterns.size() * text.size());
    return any_text_.matches(text) &&
           std::all_of(rules.patterns.begin(), rules.patterns.end(),
                       [&](const auto& dfa) { return dfa->matches(text); });
  }

  const Node* string(const Rules& rules, bool bare) {
    const Node*& node = strings_[{rules.patterns, rules.length.min, rules.length.max, bare}];
    if (node != nullptr) return node;
    try {
      node = add<StringValue>(string_reader(rules.patterns, rules.length, bare));
    } catch (const SchemaError& error) {
      if (strict_) document_.refuse(rules.pattern_source, "pattern", error.what());
      node = add<StringValue>(string_reader({}, rules.length, bare));
    }
    return node;
  }

  StringReader string_reader(const Patterns& patterns, Counts length, bool bare) {
    Budget budget(kMaxRegexSteps, &budget_);
    Dfa dfa = any_text_;
    for (const auto& pattern : patterns) dfa = dfa.intersect(*pattern, budget);
    const Escapes quoted = patterns.empty() && !terminator_ ? Escapes::kAll : Escapes::kShort;
    return {dfa, length, bare ? Escapes::kNone : quoted, budget};
  }

  const Node* array(const Rules& rules) {
    std::vector<const Node*> items;
    for (size_t at = 0; at <= rules.first_items.size(); ++at)
      items.push_back(value(rules.item(at)));
    return add<ArrayValue>(std::move(items), rules.item_count);
  }

  const Node* object(const Rules& rules) {
    std::map<std::string, ObjectValue::Member> members;
    const auto declare = [&](const std::string& name, bool required) {
      members[dump_json(name).substr(1)] = {value(rules.property(name)), required};
    };
    for (const auto& entry : rules.properties) declare(entry.first, false);
    for (const std::string& name : rules.required) declare(name, true);
    for (const std::string& name : rules.tags) declare(name, true);
    // A schema that lists properties and is silent on others is valid with them, but seldom means
    // to invite them.
    if (!rules.properties.empty() && !rules.mentions_others) {
      return add<ObjectValue>(members, nullptr, nullptr);
    }
    if (!key_reader_) {
      key_reader_ = std::make_shared<StringReader>(any_text_, Counts{}, Escapes::kShort, budget_);
    }
    return add<ObjectValue>(members, value(rules.other_properties), key_reader_);
  }

  const Json& schema_;
  bool strict_;
  std::optional<std::string> terminator_;
  Dfa any_text_;  // strings within a bare value must not hold the terminator either
  Budget budget_{kMaxSchemaSteps};
  Document document_;
  SchemaReader reader_;
  Alternatives alternatives_;

  std::vector<std::shared_ptr<Node>> nodes_;
  std::map<AllOf, Choice*> values_;
  std::deque<std::pair<Choice*, const AllOf*>> unfilled_;
  std::map<std::pair<const Rules*, bool>, std::vector<const Node*>> typed_;
  std::map<std::tuple<Patterns, uint32_t, uint32_t, bool>, const Node*> strings_;
  std::shared_ptr<const StringReader> key_reader_;
};

}  // namespace

std::shared_ptr<const Node> compile_schema(const Json& schema, const Json& root,
                                           Pattern::Strictness strictness,
                                           std::optional<std::string> terminator) {
  const bool strict = strictness == Pattern::Strictness::kStrict;
  return SchemaCompiler(schema, root, strict, std::move(terminator)).run();
}

}  // namespace lathe::grammar
