#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/gbnf.h"
#include "text/grammar/node_graph.h"
#include "text/grammar/regex.h"
#include "text/grammar/strings.h"

namespace lathe::grammar::gbnf {
namespace {

// Past these, a part is followed node by node, which takes no time to compile.
constexpr size_t kMaxInlinedCharacters = 512;
constexpr size_t kMaxInlinedDepth = 64;
constexpr size_t kMaxInlinedSteps = 100'000;

// A part without recursion becomes one automaton, whose states share masks as those of a string do.
class Compiler {
 public:
  Compiler(const std::vector<Rule>& rules, Budget& budget)
      : rules_(rules), budget_(budget), graph_(budget), nodes_(rules.size()) {}

  std::shared_ptr<const Node> run() {
    graph_.root().parts = {rule_node(0)};
    while (!unfilled_.empty()) {
      const uint32_t rule = unfilled_.back();
      unfilled_.pop_back();
      nodes_[rule]->parts = {node_of(rules_[rule].body)};
    }
    graph_.measure();
    if (!graph_.root().fits(0))
      fail<SchemaError>(
          "`root` matches no finite text; give each recursive rule an alternative that ends");
    return graph_.finish();
  }

 private:
  using Kind = Expression::Kind;

  const Node* rule_node(uint32_t rule) {
    if (nodes_[rule] == nullptr) {
      nodes_[rule] = graph_.add<Choice>();
      unfilled_.push_back(rule);
    }
    return nodes_[rule];
  }

  const Node* node_of(const Expression& expression) {
    if (expression.kind == Kind::kRule) return rule_node(expression.rule);
    if (expression.kind == Kind::kText) return graph_.add<Literals>(std::vector{expression.text});
    if (expression.kind == Kind::kCharacter) {
      return automaton({Regex::Kind::kCharacter, expression.characters}, budget_);
    }
    if (const Node* node = inlined(expression)) return node;
    if (expression.kind == Kind::kChoice) return choice(expression.parts);
    if (expression.kind == Kind::kRepeat) {
      auto* repeat = graph_.add<Repetition>();
      repeat->repeats = expression.repeats;
      repeat->parts = {node_of(expression.parts[0])};
      return repeat;
    }
    auto* sequence = graph_.add<Sequence>();
    for (const Expression& part : expression.parts) sequence->parts.push_back(node_of(part));
    return sequence;
  }

  // A long list of words is one thread.
  const Node* choice(const std::vector<Expression>& options) {
    auto* choice = graph_.add<Choice>();
    std::vector<std::string> texts;
    for (const Expression& option : options) {
      if (option.kind == Kind::kText) {
        texts.push_back(option.text);
      } else {
        choice->parts.push_back(node_of(option));
      }
    }
    choice->parts.push_back(graph_.add<Literals>(std::move(texts)));
    return choice;
  }

  const Node* automaton(Regex regex, Budget& budget) {
    const Dfa dfa = compile_whole_regex(std::move(regex), budget);
    return graph_.add<StringValue>(StringReader(dfa, {}, StringReader::Escapes::kNone, budget));
  }

  // Null if it is too large, as all that is recursive is. This only saves time later, so it leaves
  // half of the budget.
  const Node* inlined(const Expression& expression) {
    if (budget_.spent() > kMaxSchemaSteps / 2) return nullptr;
    size_t size = 0;
    std::optional<Regex> regex = regex_of(expression, 1, 0, size);
    if (!regex) return nullptr;
    try {
      Budget budget(kMaxInlinedSteps, &budget_);
      return automaton(std::move(*regex), budget);
    } catch (const SchemaError&) {
      return nullptr;
    }
  }

  // Adds to `size` what so many copies of it take when repeats are unrolled.
  std::optional<Regex> regex_of(const Expression& expression, size_t copies, size_t depth,
                                size_t& size) {
    budget_.spend(2 + expression.characters.ranges().size());
    size += copies * std::max<size_t>(expression.text.size(), expression.parts.empty() ? 1 : 0);
    if (size > kMaxInlinedCharacters || copies > kMaxInlinedCharacters ||
        depth > kMaxInlinedDepth) {
      return std::nullopt;
    }
    if (expression.kind == Kind::kRule)
      return regex_of(rules_[expression.rule].body, copies, depth + 1, size);
    if (expression.kind == Kind::kCharacter)
      return Regex{Regex::Kind::kCharacter, expression.characters};
    Regex regex{expression.kind == Kind::kChoice ? Regex::Kind::kChoice : Regex::Kind::kSequence};
    if (expression.kind == Kind::kRepeat) {
      regex = {Regex::Kind::kRepeat, {}, {}, expression.repeats};
      copies *=
          regex.repeats.max == kUnbounded ? regex.repeats.min + 1 : std::max(regex.repeats.max, 1U);
    }
    for (const char32_t code : characters_of(expression.text)) {
      regex.parts.push_back({Regex::Kind::kCharacter, {{code, code}}});
    }
    for (const Expression& part : expression.parts) {
      std::optional<Regex> inner = regex_of(part, copies, depth + 1, size);
      if (!inner) return std::nullopt;
      regex.parts.push_back(std::move(*inner));
    }
    return regex;
  }

  const std::vector<Rule>& rules_;
  Budget& budget_;
  NodeGraph graph_;
  std::vector<Choice*> nodes_;  // of the rules that are in use
  std::vector<uint32_t> unfilled_;
};

}  // namespace

std::shared_ptr<const Node> compile(std::string_view source) {
  Budget budget(kMaxSchemaSteps, "grammar");
  std::vector<Rule> rules = parse(source, budget);
  remove_left_recursion(rules, budget);
  return Compiler(rules, budget).run();
}

}  // namespace lathe::grammar::gbnf
