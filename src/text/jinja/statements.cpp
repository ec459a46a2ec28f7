#include "text/jinja/interpreter.h"
#include "text/jinja/print.h"

namespace lathe::jinja {

const Value* Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    Budget::spend();
    const auto found = scope->variables_.find(name);
    if (found != scope->variables_.end()) return &found->second;
  }
  return nullptr;
}

void Scope::set(std::string_view name, Value value) {
  Budget::spend();
  if (variables_.insert_or_assign(name, std::move(value)).second) memory_.grow(2 * sizeof(Value));
}

Text Interpreter::render(const Body& program) {
  const auto top = std::make_shared<Scope>(nullptr);
  Text out;
  run(program, *top, out);
  return out;
}

Interpreter::Flow Interpreter::run(const Body& body, Scope& scope, Text& out) {
  const Nesting nesting = nest();
  for (const Statement& statement : body) {
    if (const Flow flow = run(statement, scope, out); flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::run(const Statement& statement, Scope& scope, Text& out) {
  line_ = statement.line;
  Budget::spend();
  switch (statement.kind) {
    case Statement::Kind::kPrint:
      out.append(to_text(evaluate(statement.value, scope)));
      break;
    case Statement::Kind::kSet:
      assign(*statement.target, evaluate(statement.value, scope), scope);
      break;
    case Statement::Kind::kMacro:
      assign(*statement.target,
             Function{statement.target->name, {}, &statement, scope.weak_from_this()}, scope);
      break;
    case Statement::Kind::kIf:
      return run_if(statement, scope, out);
    case Statement::Kind::kFor:
      return run_for(statement, scope, out);
    case Statement::Kind::kCapture:
      return run_capture(statement, scope, out);
    case Statement::Kind::kBreak:
      return Flow::kBreak;
    case Statement::Kind::kContinue:
      return Flow::kContinue;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::run_if(const Statement& statement, Scope& scope, Text& out) {
  for (const Statement& branch : statement.body) {
    if (evaluate(branch.value, scope).truthy()) return run(branch.body, scope, out);
  }
  return run(statement.otherwise, scope, out);
}

std::shared_ptr<Loop> Interpreter::start_loop(const Statement& statement, const Scope& scope) {
  const List candidates = evaluate(statement.value, scope).items();
  auto loop = std::make_shared<Loop>();
  loop->depth = candidates.depth() + 1;
  if (!statement.condition) {
    loop->items = candidates;
    return loop;
  }
  loop->fetch = [this, &statement, &scope, &items = loop->items, candidates,
                 next = size_t{0}]() mutable {
    if (next == candidates.size()) return false;
    const Value candidate = candidates[next++];
    const auto inner = scope.inner();
    assign(*statement.target, candidate, *inner);
    if (evaluate(*statement.condition, *inner).truthy()) items.push_back(candidate);
    return true;
  };
  return loop;
}

Interpreter::Flow Interpreter::run_for(const Statement& statement, Scope& scope, Text& out) {
  const std::shared_ptr<Loop> loop = start_loop(statement, scope);
  // Jinja runs `else` unless some turn reached the end of the body.
  bool finished_a_turn = false;
  for (size_t index = 0; loop->has(index); ++index) {
    loop->index = index;
    const auto inner = scope.inner();
    inner->set("loop", loop);
    assign(*statement.target, loop->items[index], *inner);
    const Flow flow = run(statement.body, *inner, out);
    if (flow == Flow::kBreak) break;
    finished_a_turn |= flow == Flow::kNext;
  }
  loop->fetch = nullptr;  // it refers to `scope`, and a namespace may keep the loop for longer
  if (finished_a_turn || statement.otherwise.empty()) return Flow::kNext;
  return run(statement.otherwise, *scope.inner(), out);
}

Interpreter::Flow Interpreter::run_capture(const Statement& statement, Scope& scope, Text& out) {
  const auto inner = scope.inner();
  Text captured;
  if (const Flow flow = run(statement.body, *inner, captured); flow != Flow::kNext) return flow;
  Value value = std::move(captured);
  for (const Expression& filter : statement.filters) value = apply(filter, value, *inner);
  if (statement.target) {
    assign(*statement.target, std::move(value), scope);
  } else {
    out.append(value.as_text());
  }
  return Flow::kNext;
}

void Interpreter::assign(const Expression& target, Value value, Scope& scope) {
  line_ = target.line;
  if (target.kind == Expression::Kind::kName)
    return scope.set(target.name.view(), std::move(value));
  if (target.kind == Expression::Kind::kChain) {
    const Value owner = evaluate(target.parts.front(), scope);
    if (owner.space() == nullptr) owner.mismatch("a namespace to assign to");
    return owner.space()->attributes.set(target.parts.back().name, std::move(value));
  }
  const List items = value.items();
  if (items.size() != target.parts.size()) {
    fail("cannot unpack {} values into {} names", items.size(), target.parts.size());
  }
  for (size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], scope);
}

Value Interpreter::call_macro(const Function& function, const Arguments& arguments) {
  const Nesting nesting(call_depth_, kMaxCallDepth, "calls of macros");
  const std::string_view name = function.name.view();
  const std::shared_ptr<Scope> home = function.scope.lock();
  if (home == nullptr) fail("calling '{}' after its block has ended is not supported", name);
  const std::vector<Expression>& parameters = function.macro->parameters;
  const auto scope = home->inner();
  std::vector<const Expression*> defaulted;
  size_t used = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Text& parameter = parameters[i].name;
    const Value* given = i < arguments.positional.size()
                             ? &arguments.positional[i]
                             : arguments.named.find_name(parameter.view());
    scope->set(parameter.view(), given != nullptr ? *given : Undefined{parameter});
    used += given != nullptr ? 1 : 0;
    if (given == nullptr && !parameters[i].parts.empty()) defaulted.push_back(&parameters[i]);
  }
  if (used != arguments.positional.size() + arguments.named.size()) {
    fail("the macro '{}' is given an argument that it does not take", name);
  }
  const size_t calling_line = line_;
  for (const Expression* parameter : defaulted) {
    scope->set(parameter->name.view(), evaluate(parameter->parts.front(), *scope));
  }
  Text out;
  run(function.macro->body, *scope, out);
  line_ = calling_line;
  return out;
}

}  // namespace lathe::jinja
