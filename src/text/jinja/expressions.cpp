#include "text/jinja/interpreter.h"

namespace lathe::jinja {

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const Nesting nesting = nest();
  const std::vector<Expression>& parts = expression.parts;
  line_ = expression.line;
  Budget::spend();
  switch (expression.kind) {
    case Expression::Kind::kConstant:
      return expression.value;
    case Expression::Kind::kName:
      return look_up(expression.name, scope);
    case Expression::Kind::kConditional:
      if (evaluate(parts[1], scope).truthy()) return evaluate(parts[0], scope);
      return parts.size() > 2 ? evaluate(parts[2], scope) : Value();
    case Expression::Kind::kComparison:
      return compare(expression, scope);
    case Expression::Kind::kChain: {
      if (std::optional<Value> result = change_list(expression, scope)) return *std::move(result);
      Value value = evaluate(parts.front(), scope);
      for (size_t i = 1; i < parts.size(); ++i) value = apply(parts[i], value, scope);
      return value;
    }
    default:
      return collect(expression, scope);
  }
}

Value Interpreter::look_up(const Text& name, const Scope& scope) const {
  const std::string_view word = name.view();
  if (const Value* value = scope.find(word)) return *value;
  if (const Value* value = variables_.find_name(word)) return *value;
  if (global_functions().contains(word)) return Function{name};
  // Jinja would define these.
  if (word == "cycler" || word == "joiner" || word == "lipsum" || word == "self" ||
      (call_depth_ > 0 && (word == "varargs" || word == "kwargs"))) {
    fail("'{}' is not supported", word);
  }
  return Undefined{name};
}

// `space.list.append(item)` and `space.list.pop(0)`, which llama.cpp allows and its copies of some
// templates use. They give the namespace a new list, so no value changes.
std::optional<Value> Interpreter::change_list(const Expression& chain, const Scope& scope) {
  using Kind = Expression::Kind;
  const std::vector<Expression>& parts = chain.parts;
  if (parts.size() != 4 || parts[0].kind != Kind::kName || parts[1].kind != Kind::kAttribute ||
      parts[2].kind != Kind::kAttribute || parts[3].kind != Kind::kCall ||
      parts[3].parts.size() != 1 || parts[3].parts[0].kind == Kind::kKeyword) {
    return std::nullopt;
  }
  const std::string_view method = parts[2].name.view();
  if (method != "append" && method != "pop") return std::nullopt;
  Namespace* space = look_up(parts[0].name, scope).space();
  if (space == nullptr) return std::nullopt;
  Value argument = evaluate(parts[3].parts[0], scope);
  const Value* attribute = space->attributes.find_name(parts[1].name.view());
  if (attribute == nullptr || attribute->list() == nullptr) return std::nullopt;
  List list = *attribute->list();
  if (list.kind() != List::Kind::kList) return std::nullopt;
  if (method == "append") {
    list.push_back(std::move(argument));
    space->attributes.set(parts[1].name, std::move(list));
    return Value(nullptr);
  }
  if (argument.as_integer() != 0) fail("'pop' can take only the first item of a list");
  if (list.empty()) fail("cannot pop from an empty list");
  space->attributes.set(parts[1].name, list.slice(1, list.size()));
  return list[0];
}

Value Interpreter::collect(const Expression& expression, const Scope& scope) {
  const std::vector<Expression>& parts = expression.parts;
  if (expression.kind == Expression::Kind::kDict) {
    Dict dict;
    for (size_t i = 0; i < parts.size(); i += 2) {
      Value key = evaluate(parts[i], scope);
      dict.set(std::move(key), evaluate(parts[i + 1], scope));
    }
    return dict;
  }
  List list(expression.kind == Expression::Kind::kTuple ? List::Kind::kTuple : List::Kind::kList);
  for (const Expression& part : parts) list.push_back(evaluate(part, scope));
  return list;
}

Value Interpreter::compare(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.parts.front(), scope);
  for (size_t i = 1; i < expression.parts.size(); ++i) {
    const Expression& step = expression.parts[i];
    Arguments right = arguments_of(step, scope);
    if (apply_test(step.name.view(), left, right) == step.negated) return false;
    left = std::move(right.positional.front());
  }
  return true;
}

Value Interpreter::apply(const Expression& step, const Value& subject, const Scope& scope) {
  line_ = step.line;
  Budget::spend();
  const auto operand = [&] {
    Value value = evaluate(step.parts.front(), scope);
    line_ = step.line;
    return value;
  };
  switch (step.kind) {
    case Expression::Kind::kAttribute:
      return get_attribute(subject, step.name);
    case Expression::Kind::kItem:
      return get_item(subject, operand());
    case Expression::Kind::kSlice: {
      const std::vector<Value> bounds = arguments_of(step, scope).positional;
      return get_slice(subject, bounds[0], bounds[1], bounds[2]);
    }
    case Expression::Kind::kCall:
      return call(subject, arguments_of(step, scope));
    case Expression::Kind::kFilter:
      return apply_filter(step.name.view(), subject, arguments_of(step, scope));
    case Expression::Kind::kTest:
      return apply_test(step.name.view(), subject, arguments_of(step, scope)) != step.negated;
    case Expression::Kind::kOperator:
      return step.apply(subject, operand());
    case Expression::Kind::kAnd:
      return subject.truthy() ? operand() : subject;
    case Expression::Kind::kOr:
      return subject.truthy() ? subject : operand();
    case Expression::Kind::kNot:
      return !subject.truthy();
    case Expression::Kind::kMinus:
      return negate(subject);
    default:
      return negate(negate(subject));
  }
}

Arguments Interpreter::arguments_of(const Expression& step, const Scope& scope) {
  Arguments arguments;
  for (const Expression& part : step.parts) {
    if (part.kind == Expression::Kind::kKeyword) {
      arguments.named.set(part.name, evaluate(part.parts.front(), scope));
    } else {
      arguments.positional.push_back(evaluate(part, scope));
    }
  }
  line_ = step.line;
  return arguments;
}

Value Interpreter::call(const Value& callee, const Arguments& arguments) {
  const Function* function = callee.function();
  if (function == nullptr) callee.mismatch("something to call");
  if (function->macro != nullptr) return call_macro(*function, arguments);
  Value result = call_builtin(*function, arguments);
  if (function->name.view() != "namespace") return result;
  memory_.grow(sizeof(Namespace));
  return &namespaces_.emplace_back(Namespace{result.as_dict()});
}

}  // namespace lathe::jinja
