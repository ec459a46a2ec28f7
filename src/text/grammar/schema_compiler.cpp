#include <algorithm>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "base/strings.h"
#include "text/grammar/alternatives.h"
#include "text/grammar/call_tags.h"
#include "text/grammar/combinators.h"
#include "text/grammar/containers.h"
#include "text/grammar/loosening.h"
#include "text/grammar/numbers.h"
#include "text/grammar/schema_reader.h"
#include "text/grammar/strings.h"

namespace lathe::grammar {
namespace {

struct SchemaOptions {
  Pattern::Strictness strictness;
  Pattern::Order order;
  const TaggedTexts* tagged = nullptr;  // for `Pattern::tagged_arguments`
  std::string_view quote{};             // for `Pattern::bare_key_json`
};

// A key that holds one of these cannot go without quotes, nor can one that starts with a space.
constexpr std::string_view kNotInBareKeys = ":,{}[]<\"\t\r\n";

// Makes a node for each set of schemas that applies to some value. It works from a queue, so
// recursion in the schema needs none here.
class SchemaCompiler {
 public:
  SchemaCompiler(const Json& schema, const Json& root, const SchemaOptions& options, Budget& budget)
      : schema_(schema),
        strict_(options.strictness == Pattern::Strictness::kStrict),
        in_order_(options.order == Pattern::Order::kAsDeclared),
        tagged_(options.tagged),
        quote_(options.quote),
        budget_(budget),
        document_(schema, root, budget_),
        reader_(document_, strict_, budget_),
        alternatives_(document_, strict_, budget_) {
    if (!quote_.empty()) without_quote_ = Dfa::avoiding({characters_of(quote_)}, all_characters());
    fill(*root_, {&reader_.read(schema_)}, tagged_ != nullptr ? Form::kArguments : Form::kJson);
    for (; !unfilled_.empty(); unfilled_.pop_front()) {
      const Unfilled& next = unfilled_.front();
      fill(*next.choice, next.schemas, next.form);
    }
    measure();
    root_->nesting = root_->least_nesting();
  }

  Soundness soundness() const {
    if (!root_->fits(0)) return Soundness::kImpossible;
    const auto is_impossible = [](const auto& entry) {
      const AllOf& schemas = entry.first.first;
      return schemas.size() == 1 && *schemas[0]->source != false && !entry.second->fits(0);
    };
    const bool flawed =
        alternatives_.met_contradiction() || std::ranges::any_of(values_, is_impossible);
    return flawed ? Soundness::kPartly : Soundness::kSound;
  }

  std::shared_ptr<const Node> finish() {
    if (!root_->fits(0)) {
      document_.refuse(
          &schema_, "",
          fmt::format("no value that can be written in {} levels satisfies it", kMaxNesting));
    }
    root_->owned.assign(nodes_.begin(), nodes_.end());
    root_->steps = budget_.spent();
    return root_;
  }

 private:
  using Escapes = StringReader::Escapes;
  using Member = KeyedValues::Member;

  // How a value is written.
  enum class Form {
    kJson,
    kArguments,  // an object, as its members between tags
    kBare,       // one of those: as JSON, but a string has no quotes or escapes
    kEarlyBare,  // see `TaggedTexts::early`
  };

  struct Unfilled {
    Choice* choice;
    AllOf schemas;
    Form form;
  };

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

  const Node* value(const AllOf& listed, Form form = Form::kJson) {
    budget_.spend(4 + listed.size());
    AllOf schemas = joined({}, listed);
    const auto [entry, is_new] = values_.try_emplace({by_address(schemas), form});
    if (is_new) {
      entry->second = add<Choice>();
      unfilled_.push_back({entry->second, std::move(schemas), form});
    }
    return entry->second;
  }

  void fill(Choice& choice, const AllOf& schemas, Form form) {
    for (const Rules* rules : alternatives_.of(schemas, true)) {
      const auto [entry, is_new] = typed_.try_emplace({rules, form});
      if (is_new) entry->second = nodes_for(*rules, form);
      choice.parts.insert(choice.parts.end(), entry->second.begin(), entry->second.end());
    }
  }

  // One for each type.
  std::vector<const Node*> nodes_for(const Rules& rules, Form form) {
    budget_.spend(rules.size());
    const auto has = [&](unsigned type) { return (rules.types & type) != 0; };
    if (form == Form::kArguments) {
      return has(kObject) ? std::vector{arguments(rules)} : std::vector<const Node*>();
    }
    if (rules.values) return {constants(rules, form)};
    std::vector<const Node*> nodes;
    if (has(kNull)) nodes.push_back(add<Literals>(std::vector<std::string>{"null"}));
    if (has(kBoolean)) nodes.push_back(add<Literals>(std::vector<std::string>{"true", "false"}));
    if (has(kNumber))
      nodes.push_back(add<NumberValue>(!has(kFraction), rules.minimum, rules.maximum));
    if (has(kArray)) nodes.push_back(array(rules));
    if (has(kObject)) nodes.push_back(quote_.empty() ? object(rules) : bare_key_object(rules));
    for (const Node*& node : nodes) node = delimited(node, delimiters(form, false));
    if (has(kString)) nodes.push_back(delimited(string(rules, form), delimiters(form, true)));
    return nodes;
  }

  // What comes before and after a value to tell its type, other than JSON's own quotes.
  using Delimiters = std::pair<std::string_view, std::string_view>;
  Delimiters delimiters(Form form, bool is_string) const {
    if (!quote_.empty()) return is_string ? Delimiters(quote_, quote_) : Delimiters();
    if (form == Form::kJson || tagged_->tags.string_open.empty()) return {};
    return {is_string ? tagged_->tags.string_open : tagged_->tags.value_open, ""};
  }

  const Node* delimited(const Node* node, const Delimiters& around) {
    if (around.first.empty()) return node;
    if (around.second.empty()) return sequence({tag(around.first), node});
    return sequence({tag(around.first), node, tag(around.second)});
  }

  const Node* constants(const Rules& rules, Form form) {
    const bool bare = form != Form::kJson || !quote_.empty();
    std::vector<std::string> texts;
    for (const Scalar& scalar : *rules.values) {
      if (!rules.admits(scalar)) continue;
      if (scalar.type == kString && !matches_patterns(rules, characters_of(scalar.text))) continue;
      const bool is_string = scalar.type == kString;
      const auto [before, after] = delimiters(form, is_string);
      texts.push_back(
          fmt::format("{}{}{}", before, bare && is_string ? scalar.text : scalar.json, after));
    }
    return add<Literals>(std::move(texts));
  }

  bool matches_patterns(const Rules& rules, const std::u32string& text) {
    budget_.spend(rules.patterns.size() * text.size());
    return texts(Form::kBare).matches(text) &&
           std::ranges::all_of(rules.patterns, [&](const auto& dfa) { return dfa->matches(text); });
  }

  // Within tags, even a string in an array must not hold what ends a value.
  const Dfa& texts(Form form) const {
    static const Dfa any_text = Dfa::over(all_characters());
    if (tagged_ == nullptr) return without_quote_ ? *without_quote_ : any_text;
    return form == Form::kEarlyBare ? tagged_->early : tagged_->usual;
  }

  const Node* string(const Rules& rules, Form form) {
    const Node*& node = strings_[{rules.patterns, rules.length.min, rules.length.max, form}];
    if (node != nullptr) return node;
    const Dfa* allowed = &texts(form);
    Patterns patterns = rules.patterns;
    Counts length = rules.length;
    while (true) {
      try {
        return node = add<StringValue>(string_reader(*allowed, patterns, length, form));
      } catch (const SchemaError& error) {
        if (tagged_ != nullptr && allowed != &tagged_->simple) {
          allowed = &tagged_->simple;
        } else if (strict_) {
          document_.refuse(rules.pattern_source, "pattern", error.what());
        } else if (!patterns.empty()) {
          patterns.resize(patterns.size() / 2);
        } else if (std::exchange(length.min, 0) == 0) {
          throw;
        }
      }
    }
  }

  StringReader string_reader(Dfa dfa, const Patterns& patterns, Counts length, Form form) {
    Budget budget(kMaxRegexSteps, &budget_);
    for (const auto& pattern : patterns) dfa = dfa.intersect(*pattern, budget);
    const Escapes quoted = patterns.empty() && tagged_ == nullptr ? Escapes::kAll : Escapes::kShort;
    return {dfa, length, form == Form::kJson && quote_.empty() ? quoted : Escapes::kNone, budget};
  }

  const Node* array(const Rules& rules) {
    std::vector<const Node*> items;
    for (size_t at = 0; at <= rules.first_items.size(); ++at)
      items.push_back(value(rules.item(at)));
    return add<ArrayValue>(std::move(items), rules.item_count);
  }

  // Those of `properties`, then any that only `required` names.
  template <class Visit>
  static void for_each_member(const Rules& rules, Visit visit) {
    for (const std::string& name : rules.property_order) {
      visit(name, rules.required.contains(name) || rules.tags.contains(name));
    }
    for (const std::string& name : rules.required_order) {
      if (!rules.properties.contains(name)) visit(name, true);
    }
  }

  // A schema that lists properties and is silent on others is valid with them, but seldom means
  // to invite them.
  static bool invites_others(const Rules& rules) {
    return rules.properties.empty() || rules.mentions_others;
  }

  const Node* object(const Rules& rules) {
    KeyedValues::Members members;
    members.in_order = in_order_;
    for_each_member(rules, [&](const std::string& name, bool required) {
      members.declared.push_back(
          {dump_json(name).substr(1), value(rules.property(name)), required});
    });
    if (invites_others(rules)) {
      if (!key_reader_) {
        key_reader_ =
            std::make_shared<StringReader>(texts(Form::kJson), Counts{}, Escapes::kShort, budget_);
      }
      members.others.value = value(rules.other_properties);
      members.key_reader = key_reader_;
    }
    return add<ObjectValue>(std::move(members));
  }

  const Node* bare_key_object(const Rules& rules) {
    KeyedValues::Members members;
    for_each_member(rules, [&](const std::string& name, bool required) {
      if (contains(name, quote_)) return refuse_name_if_strict(name);
      const bool is_bare =
          !name.starts_with(' ') && name.find_first_of(kNotInBareKeys) == std::string::npos;
      members.declared.push_back({fmt::format("{0}{1}{0}:", is_bare ? "" : quote_, name),
                                  value(rules.property(name)), required});
    });
    if (invites_others(rules)) {
      if (!key_reader_) key_reader_ = bare_key_reader(kNotInBareKeys);
      members.others.value = value(rules.other_properties);
      members.key_reader = key_reader_;
      members.key_end = ':';
    }
    return add<BareKeyObject>(std::move(members));
  }

  std::shared_ptr<const StringReader> bare_key_reader(std::string_view excluded) {
    return std::make_shared<StringReader>(
        Dfa::over(all_characters() & ~CharSet::of(characters_of(excluded))), Counts{},
        Escapes::kNone, budget_);
  }

  void refuse_name_if_strict(const std::string& name) const {
    if (strict_) fail<SchemaError>("the name {} holds one of this model's tags", dump_json(name));
  }

  const Node* arguments(const Rules& rules) {
    const CallTags& tags = tagged_->tags;
    KeyedValues::Members members;
    for_each_member(rules, [&](const std::string& name, bool required) {
      if (contains(name, tags.key_close) || name.starts_with("</")) {
        return refuse_name_if_strict(name);
      }
      Member& member = members.declared.emplace_back(argument(rules, rules.property(name), ""));
      member.key = name + std::string(tags.key_close);
      member.required = required;
    });
    if (invites_others(rules)) {
      members.others = argument(rules, rules.other_properties, tags.key_close.substr(1));
      members.key_end = tags.key_close.front();
      members.key_reader = bare_key_reader(std::string("<>\n") + members.key_end);
    }
    const Node* reopening = nullptr;
    if (!tags.arguments_close.empty()) {
      reopening = sequence({tag(tags.arguments_close), space(), tag(tags.key_open)});
    }
    return add<TaggedArguments>(std::move(members), tag(tags.key_open), reopening);
  }

  // What follows an argument's key, of whose closing tag `rest_of_key` is still to come.
  Member argument(const Rules& object, const AllOf& schemas, std::string_view rest_of_key) {
    const CallTags& tags = tagged_->tags;
    const auto between_tags = [&](Form form) {
      std::vector<const Node*> parts;
      if (!rest_of_key.empty()) parts.push_back(tag(rest_of_key));
      if (!tags.value_open.empty() && tags.string_open.empty()) {
        parts.insert(parts.end(), {space(), tag(tags.value_open)});
      }
      parts.insert(parts.end(), {value(schemas, form), tag(tags.value_close), space()});
      return sequence(std::move(parts));
    };
    Member member;
    member.value = between_tags(Form::kBare);
    if (!tags.arguments_close.empty() && !object.required.empty()) {
      member.early_value = between_tags(Form::kEarlyBare);
    }
    return member;
  }

  const Node* sequence(std::vector<const Node*> parts) {
    auto* node = add<Sequence>();
    node->parts = std::move(parts);
    return node;
  }

  const Node* tag(std::string_view text) {
    const Node*& node = tags_[text];
    if (node == nullptr) node = add<Literals>(std::vector{std::string(text)});
    return node;
  }

  static const Node* space() { return &Pattern::whitespace().node(); }

  const Json& schema_;
  bool strict_;
  bool in_order_;
  const TaggedTexts* tagged_;
  std::string_view quote_;
  std::optional<Dfa> without_quote_;
  Budget& budget_;
  Document document_;
  SchemaReader reader_;
  Alternatives alternatives_;

  std::shared_ptr<Choice> root_ = std::make_shared<Choice>();
  std::vector<std::shared_ptr<Node>> nodes_;
  std::map<std::pair<AllOf, Form>, Choice*> values_;
  std::deque<Unfilled> unfilled_;
  std::map<std::pair<const Rules*, Form>, std::vector<const Node*>> typed_;
  std::map<std::tuple<Patterns, uint32_t, uint32_t, Form>, const Node*> strings_;
  std::map<std::string_view, const Node*> tags_;
  std::shared_ptr<const StringReader> key_reader_;
};

std::shared_ptr<const Node> compile_schema(const Json& schema, const Json& root,
                                           const SchemaOptions& options) {
  Budget budget(kMaxSchemaSteps);
  SchemaCompiler compiler(schema, root, options, budget);
  if (options.strictness == Pattern::Strictness::kStrict ||
      compiler.soundness() == Soundness::kSound) {
    return compiler.finish();
  }
  Json loosened = schema;
  const Json& new_root = &schema == &root ? loosened : root;
  drop_contradictions(loosened, new_root, [&](const Json& part, const Json& its_root) {
    const SchemaOptions plain{options.strictness, options.order};
    return SchemaCompiler(part, its_root, &part == &loosened ? options : plain, budget).soundness();
  });
  return SchemaCompiler(loosened, new_root, options, budget).finish();
}

}  // namespace
}  // namespace lathe::grammar

namespace lathe {

Pattern Pattern::json(const Json& schema, const Json& root, Strictness strictness, Order order) {
  return Pattern(grammar::compile_schema(schema, root, {strictness, order}));
}

Pattern Pattern::tagged_arguments(const Json& schema, Strictness strictness,
                                  const grammar::TaggedTexts& texts) {
  return Pattern(grammar::compile_schema(schema, schema, {strictness, Order::kAny, &texts}));
}

Pattern Pattern::bare_key_json(const Json& schema, Strictness strictness, std::string_view quote) {
  return Pattern(
      grammar::compile_schema(schema, schema, {strictness, Order::kAny, nullptr, quote}));
}

}  // namespace lathe
