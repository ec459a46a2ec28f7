#include <algorithm>
#include <deque>
#include <functional>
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
#include "text/grammar/distinct_items.h"
#include "text/grammar/exclusions.h"
#include "text/grammar/loosening.h"
#include "text/grammar/node_graph.h"
#include "text/grammar/numbers.h"
#include "text/grammar/object_keys.h"
#include "text/grammar/options.h"
#include "text/grammar/schema_reader.h"
#include "text/grammar/strings.h"
#include "text/grammar/text_schema.h"

namespace lathe::grammar {
namespace {

struct SchemaOptions {
  Pattern::Strictness strictness;
  Pattern::Order order;
  const TaggedTexts* tagged = nullptr;  // for `Pattern::tagged_arguments`
  std::string_view quote{};             // for `Pattern::bare_key_json`
};

constexpr size_t kMaxOutlineSteps = 1'000'000;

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
        alternatives_(document_, strict_, budget_),
        exclusions_(alternatives_, strict_, budget_),
        keys_(exclusions_, budget_),
        graph_(budget_) {
    if (!quote_.empty()) without_quote_ = Dfa::avoiding({characters_of(quote_)}, all_characters());
    fill(graph_.root(), {&reader_.read(schema_)},
         tagged_ != nullptr ? Form::kArguments : Form::kJson);
    for (; !unfilled_.empty(); unfilled_.pop_front()) {
      const Unfilled& next = unfilled_.front();
      fill(*next.choice, next.schemas, next.form);
    }
    if (const Fault* fault = settle_choices(options_, graph_.root(), budget_)) {
      document_.refuse(fault->schema, fault->keyword, fault->what());
    }
    graph_.measure();
  }

  Soundness soundness() const {
    if (!graph_.root().fits(0)) return Soundness::kImpossible;
    const auto is_impossible = [](const auto& entry) {
      const AllOf& schemas = entry.first.first;
      return schemas.size() == 1 && *schemas[0]->source != false && !entry.second->fits(0);
    };
    const bool flawed =
        alternatives_.met_contradiction() || std::ranges::any_of(values_, is_impossible);
    return flawed ? Soundness::kPartly : Soundness::kSound;
  }

  std::shared_ptr<const Node> finish() {
    if (!graph_.root().fits(0)) {
      document_.refuse(
          &schema_, "",
          fmt::format("no value that is nested at most {} deep satisfies it", kMaxNesting));
    }
    return graph_.finish();
  }

 private:
  using Escapes = StringReader::Escapes;
  using Member = KeyedValues::Member;

  // How a value is written.
  enum class Form {
    kJson,
    kDistinct,   // a scalar that is compared with others, and so has one spelling
    kArguments,  // an object, as its members between tags
    kBare,       // one of those: as JSON, but a string has no quotes or escapes
    kEarlyBare,  // see `TaggedTexts::early`
  };

  struct Unfilled {
    Choice* choice;
    AllOf schemas;
    Form form;
  };

  static bool is_bare(Form form) { return form == Form::kBare || form == Form::kEarlyBare; }

  const Node* value(const AllOf& listed, Form form = Form::kJson) {
    budget_.spend(4 + listed.size());
    AllOf schemas = joined({}, listed);
    const auto [entry, is_new] = values_.try_emplace({by_address(schemas), form});
    if (is_new) {
      entry->second = graph_.add<Choice>();
      unfilled_.push_back({entry->second, std::move(schemas), form});
    }
    option_->values.push_back(entry->second);
    return entry->second;
  }

  void fill(Choice& choice, const AllOf& schemas, Form form) {
    for (const Rules* rules : exclusions_.of(schemas)) {
      const auto [entry, is_new] = typed_.try_emplace({rules, form});
      option_ = &entry->second;
      options_[&choice].push_back(option_);
      if (!is_new) continue;
      option_->fault = rules->fault;
      try {
        if (!rules->fault) option_->nodes = nodes_for(*rules, form);
      } catch (const Fault& fault) {
        option_->fault = std::make_shared<Fault>(fault);
      }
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
    std::vector<const Node*> nodes = unquoted_scalars(rules, form);
    if (has(kArray)) nodes.push_back(array(rules));
    if (has(kObject)) nodes.push_back(quote_.empty() ? object(rules) : bare_key_object(rules));
    for (const Node*& node : nodes) node = delimited(node, delimiters(form, false));
    if (has(kString)) nodes.push_back(delimited(string(rules, form), delimiters(form, true)));
    return nodes;
  }

  std::vector<const Node*> unquoted_scalars(const Rules& rules, Form form) {
    const auto has = [&](unsigned type) { return (rules.types & type) != 0; };
    std::vector<const Node*> nodes;
    if (has(kNull)) nodes.push_back(graph_.add<Literals>(std::vector<std::string>{"null"}));
    if (has(kBoolean))
      nodes.push_back(graph_.add<Literals>(std::vector<std::string>{"true", "false"}));
    if (has(kInteger)) {
      nodes.push_back(graph_.add<NumberValue>(!has(kFraction), rules.minimum, rules.maximum,
                                              rules.divisor, form == Form::kDistinct));
    }
    return nodes;
  }

  // What comes before and after a value to tell its type, other than JSON's own quotes.
  using Delimiters = std::pair<std::string_view, std::string_view>;
  Delimiters delimiters(Form form, bool is_string) const {
    if (!quote_.empty()) return is_string ? Delimiters(quote_, quote_) : Delimiters();
    if (!is_bare(form) || tagged_->tags.string_open.empty()) return {};
    return {is_string ? tagged_->tags.string_open : tagged_->tags.value_open, ""};
  }

  const Node* delimited(const Node* node, const Delimiters& around) {
    if (around.first.empty()) return node;
    if (around.second.empty()) return sequence({tag(around.first), node});
    return sequence({tag(around.first), node, tag(around.second)});
  }

  const Node* constants(const Rules& rules, Form form) {
    const bool bare = is_bare(form) || !quote_.empty();
    std::vector<std::string> texts;
    for (const Scalar& scalar : *rules.values) {
      if (!rules.admits(scalar)) continue;
      if (scalar.type == kString && !matches_patterns(rules, characters_of(scalar.text))) continue;
      const bool is_string = scalar.type == kString;
      const auto [before, after] = delimiters(form, is_string);
      texts.push_back(
          fmt::format("{}{}{}", before, bare && is_string ? scalar.text : scalar.json, after));
    }
    return graph_.add<Literals>(std::move(texts));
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
        return node = graph_.add<StringValue>(string_reader(*allowed, patterns, length, form));
      } catch (const SchemaError& error) {
        if (tagged_ != nullptr && allowed != &tagged_->simple) {
          allowed = &tagged_->simple;
        } else if (strict_) {
          throw Fault(rules.pattern_source, "pattern", error.what());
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
    if (is_bare(form) || !quote_.empty()) return {dfa, length, Escapes::kNone, budget};
    const bool is_free = patterns.empty() && tagged_ == nullptr && form == Form::kJson;
    return {dfa, length, is_free ? Escapes::kAll : Escapes::kShort, budget};
  }

  const Node* array(const Rules& rules) {
    if (rules.unique_source != nullptr && rules.item_count.max > 1) {
      try {
        return distinct_items(rules);
      } catch (const Fault&) {
        if (strict_) throw;
      }
    }
    std::vector<const Node*> items;
    for (size_t at = 0; at <= rules.first_items.size(); ++at)
      items.push_back(value(rules.item(at)));
    return graph_.add<ArrayValue>(std::move(items), rules.item_count);
  }

  const Node* distinct_items(const Rules& array) {
    const auto refuse = [&] {
      throw Fault(array.unique_source, "uniqueItems",
                  "only a list of scalars can be kept distinct; remove it");
    };
    if (!array.first_items.empty()) refuse();
    std::vector<DistinctItems::Kind> kinds;
    std::shared_ptr<const Fault> fault;
    bool has_containers = false;
    for (const Rules* rules : exclusions_.of(array.other_items)) {
      budget_.spend(rules->size());
      if (rules->fault) {
        fault = rules->fault;
      } else if (rules->values) {
        kinds.push_back({constants(*rules, Form::kDistinct)});
      } else {
        has_containers = has_containers || (rules->types & (kArray | kObject)) != 0;
        if (has_containers && (!strict_ || rules->lists_properties)) refuse();
        for (const Node* node : unquoted_scalars(*rules, Form::kDistinct)) kinds.push_back({node});
        if ((rules->types & kString) == 0) continue;
        const Node* text = string(*rules, Form::kDistinct);
        kinds.push_back(quote_.empty() ? std::vector{text}
                                       : std::vector{tag(quote_), text, tag(quote_)});
      }
    }
    if (kinds.empty() && fault) throw Fault(*fault);
    if (kinds.empty() && has_containers) refuse();
    return graph_.add<DistinctItems>(std::move(kinds), array.item_count, budget_);
  }

  // Those of `properties`, then any that only `required` names.
  template <class Visit>
  void for_each_member(const Rules& rules, Visit visit) {
    for (const std::string& name : rules.property_order) {
      visit(name, keys_.schemas_under(rules, name), rules.required.contains(name));
    }
    for (const std::string& name : rules.required_order) {
      if (!rules.properties.contains(name)) visit(name, keys_.schemas_under(rules, name), true);
    }
  }

  // `writable` is what a key may be in this notation, and `member_for` makes what follows it.
  template <class Make>
  void add_others(KeyedValues::Members& members, const Rules& rules, const Dfa& writable,
                  Escapes escapes, Make member_for) {
    members.size = rules.property_count;
    FurtherKeys further;
    try {
      further = keys_.further(rules, writable, escapes);
    } catch (const Fault&) {
      if (strict_) throw;
      further = keys_.further({}, writable, escapes);
    }
    members.others = transformed(further.values, member_for);
    members.key_reader = further.reader;
    members.keys_may_run_out = further.may_run_out;
    members.keys_suffice = further.suffice;
  }

  Member further_member(const AllOf& schemas) { return {"", value(schemas)}; }

  const Node* object(const Rules& rules) {
    KeyedValues::Members members;
    members.in_order = in_order_;
    for_each_member(rules, [&](const std::string& name, const AllOf& schemas, bool required) {
      members.declared.push_back({dump_json(name).substr(1), value(schemas), required});
    });
    add_others(members, rules, texts(Form::kJson), Escapes::kShort,
               std::bind_front(&SchemaCompiler::further_member, this));
    return graph_.add<ObjectValue>(std::move(members));
  }

  const Node* bare_key_object(const Rules& rules) {
    KeyedValues::Members members;
    for_each_member(rules, [&](const std::string& name, const AllOf& schemas, bool required) {
      if (contains(name, quote_)) return refuse_name_if_strict(name);
      const bool is_bare =
          !name.starts_with(' ') && name.find_first_of(kNotInBareKeys) == std::string::npos;
      members.declared.push_back(
          {fmt::format("{0}{1}{0}:", is_bare ? "" : quote_, name), value(schemas), required});
    });
    members.key_end = ':';
    add_others(members, rules, bare_keys(kNotInBareKeys), Escapes::kNone,
               std::bind_front(&SchemaCompiler::further_member, this));
    return graph_.add<BareKeyObject>(std::move(members));
  }

  // A schema has one notation, and so one set of them. None starts with a space, which would be
  // taken for layout.
  const Dfa& bare_keys(std::string_view excluded) {
    if (!bare_keys_) {
      const CharSet alphabet = all_characters() & ~CharSet::of(characters_of(excluded));
      bare_keys_ = Dfa::over(alphabet & ~CharSet::of(U" "));
      bare_keys_->states.push_back(Dfa::over(alphabet).states[0]);
      for (Dfa::State& state : bare_keys_->states) {
        for (Dfa::Edge& edge : state.edges) edge.target = 1;
      }
    }
    return *bare_keys_;
  }

  void refuse_name_if_strict(const std::string& name) const {
    if (strict_) fail<SchemaError>("the name {} holds one of this model's tags", dump_json(name));
  }

  const Node* arguments(const Rules& rules) {
    const CallTags& tags = tagged_->tags;
    KeyedValues::Members members;
    for_each_member(rules, [&](const std::string& name, const AllOf& schemas, bool required) {
      if (contains(name, tags.key_close) || name.starts_with("</")) {
        return refuse_name_if_strict(name);
      }
      Member& member = members.declared.emplace_back(argument(rules, schemas, ""));
      member.key = name + std::string(tags.key_close);
      member.required = required;
    });
    members.key_end = tags.key_close.front();
    add_others(
        members, rules, bare_keys(std::string("<>\n") + members.key_end), Escapes::kNone,
        [&](const AllOf& schemas) { return argument(rules, schemas, tags.key_close.substr(1)); });
    const Node* reopening = nullptr;
    if (!tags.arguments_close.empty()) {
      reopening = sequence({tag(tags.arguments_close), space(), tag(tags.key_open)});
    }
    return graph_.add<TaggedArguments>(std::move(members), tag(tags.key_open), reopening);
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
    auto* node = graph_.add<Sequence>();
    node->parts = std::move(parts);
    return node;
  }

  const Node* tag(std::string_view text) {
    const Node*& node = tags_[text];
    if (node == nullptr) node = graph_.add<Literals>(std::vector{std::string(text)});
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
  Exclusions exclusions_;
  ObjectKeys keys_;

  NodeGraph graph_;
  OptionsByValue options_;
  Option* option_ = nullptr;  // whose nodes are being made
  std::map<std::pair<AllOf, Form>, Choice*> values_;
  std::deque<Unfilled> unfilled_;
  std::map<std::pair<const Rules*, Form>, Option> typed_;
  std::map<std::tuple<Patterns, uint32_t, uint32_t, Form>, const Node*> strings_;
  std::map<std::string_view, const Node*> tags_;
  std::optional<Dfa> bare_keys_;
};

std::shared_ptr<const Node> compile_loosely(const Json& schema, const Json& root,
                                            const SchemaOptions& options, Budget& budget) {
  SchemaCompiler compiler(schema, root, options, budget);
  if (compiler.soundness() == Soundness::kSound) return compiler.finish();
  Json loosened = schema;
  const Json& new_root = &schema == &root ? loosened : root;
  drop_contradictions(loosened, new_root, [&](const Json& part, const Json& its_root) {
    const SchemaOptions plain{options.strictness, options.order};
    return SchemaCompiler(part, its_root, &part == &loosened ? options : plain, budget).soundness();
  });
  return SchemaCompiler(loosened, new_root, options, budget).finish();
}

std::shared_ptr<const Node> compile_schema(const Json& schema, const Json& root,
                                           const SchemaOptions& options) {
  if (schema.is_binary()) return compile_text_schema(schema);
  Budget budget(kMaxSchemaSteps);
  if (options.strictness == Pattern::Strictness::kStrict) {
    return SchemaCompiler(schema, root, options, budget).finish();
  }
  try {
    return compile_loosely(schema, root, options, budget);
  } catch (const SchemaError&) {
    // It is past a limit. The steps that were lost still count against the request's tools.
    const Json plain = outline_of(schema);
    Budget rest(kMaxSchemaSteps + kMaxOutlineSteps);
    rest.spend(std::min(budget.spent(), kMaxSchemaSteps));
    return compile_loosely(plain, plain, options, rest);
  }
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
