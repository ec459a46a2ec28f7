#include <algorithm>
#include <utility>

#include "text/grammar/gbnf.h"

namespace lathe::grammar::gbnf {
namespace {

// `list ::= list "," item | item` becomes `list ::= item ("," item)*`.
void unroll(uint32_t rule, Expression& body) {
  using Kind = Expression::Kind;
  const auto starts_with_rule = [&](const Expression& option) {
    return option.kind == Kind::kSequence && !option.parts.empty() &&
           option.parts[0].kind == Kind::kRule && option.parts[0].rule == rule;
  };
  if (std::ranges::none_of(body.parts, starts_with_rule)) return;
  Expression heads{Kind::kChoice};
  Expression tails{Kind::kChoice};
  for (Expression& option : body.parts) {
    const bool recurs = starts_with_rule(option);
    if (recurs) option.parts.erase(option.parts.begin());
    (recurs ? tails : heads).parts.push_back(std::move(option));
  }
  body = {Kind::kSequence, {std::move(heads), {Kind::kRepeat, {std::move(tails)}}}};
}

// A rule is settled once it is known whether it may be empty, which it is as soon as all the rules
// that it may start with are. Those that start with each other never get there.
class Beginnings {
 public:
  Beginnings(const std::vector<Rule>& rules, Budget& budget)
      : rules_(rules), budget_(budget), may_be_empty_(rules.size()), is_open_(rules.size()) {}

  void settle(uint32_t first) {
    for (std::vector<uint32_t> path = {first}; !path.empty();) {
      const uint32_t rule = path.back();
      is_open_[rule] = true;
      awaited_.clear();
      if (!may_be_empty_[rule]) {
        const bool is_empty = may_be_empty(rules_[rule].body);
        if (awaited_.empty()) may_be_empty_[rule] = is_empty;
      }
      if (awaited_.empty()) path.pop_back();
      for (const uint32_t other : awaited_) {
        if (is_open_[other]) {
          fail<SchemaError>(
              "the rule `{}` is left-recursive: it reaches itself before any text; use `*` or `+` "
              "instead",
              rules_[other].name);
        }
        path.push_back(other);
      }
    }
  }

 private:
  bool may_be_empty(const Expression& expression) {
    using Kind = Expression::Kind;
    budget_.spend(1);
    const auto test = [this](const Expression& part) { return may_be_empty(part); };
    switch (expression.kind) {
      case Kind::kSequence:
        return std::ranges::all_of(expression.parts, test);
      case Kind::kChoice:
        return std::ranges::count_if(expression.parts, test) > 0;
      case Kind::kRepeat:
        return test(expression.parts[0]) || expression.repeats.min == 0;
      case Kind::kRule:
        if (!may_be_empty_[expression.rule]) awaited_.push_back(expression.rule);
        return may_be_empty_[expression.rule].value_or(false);
      default:
        return expression.kind == Kind::kText && expression.text.empty();
    }
  }

  const std::vector<Rule>& rules_;
  Budget& budget_;
  std::vector<std::optional<bool>> may_be_empty_;
  std::vector<bool> is_open_;
  std::vector<uint32_t> awaited_;  // unsettled rules that the one at hand may start with
};

}  // namespace

void remove_left_recursion(std::vector<Rule>& rules, Budget& budget) {
  for (uint32_t rule = 0; rule < rules.size(); ++rule) unroll(rule, rules[rule].body);
  Beginnings beginnings(rules, budget);
  for (uint32_t rule = 0; rule < rules.size(); ++rule) beginnings.settle(rule);
}

}  // namespace lathe::grammar::gbnf
