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
