#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

namespace lathe::jinja {

// The variables of the top level, a macro's call, a captured block or one turn of a loop. The
// names belong to the program.
class Scope : public std::enable_shared_from_this<Scope> {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  std::shared_ptr<Scope> inner() const { return std::make_shared<Scope>(this); }

  const Value* find(std::string_view name) const;
  void set(std::string_view name, Value value);

 private:
  const Scope* outer_;
  std::map<std::string_view, Value> variables_;
  Reservation memory_;
};

// One rendering. Statements are in statements.cpp, and expressions in expressions.cpp.
class Interpreter {
 public:
  // `line` follows the work, so that it says where an error was thrown.
  Interpreter(const Dict& variables, size_t& line) : variables_(variables), line_(line) {}

  Text render(const Body& program);

 private:
  enum class Flow { kNext, kBreak, kContinue };

  Flow run(const Body& body, Scope& scope, Text& out);
  Flow run(const Statement& statement, Scope& scope, Text& out);
  Flow run_if(const Statement& statement, Scope& scope, Text& out);
  Flow run_for(const Statement& statement, Scope& scope, Text& out);
  Flow run_capture(const Statement& statement, Scope& scope, Text& out);
  std::shared_ptr<Loop> start_loop(const Statement& statement, const Scope& scope);
  void assign(const Expression& target, Value value, Scope& scope);
  Value call_macro(const Function& function, const Arguments& arguments);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value look_up(const Text& name, const Scope& scope) const;
  std::optional<Value> change_list(const Expression& chain, const Scope& scope);
  Value collect(const Expression& expression, const Scope& scope);
  Value compare(const Expression& expression, const Scope& scope);
  Value apply(const Expression& step, const Value& subject, const Scope& scope);
  Arguments arguments_of(const Expression& step, const Scope& scope);
  Value call(const Value& callee, const Arguments& arguments);

  Nesting nest() { return {run_depth_, kMaxRunDepth, "blocks, expressions and calls"}; }

  const Dict& variables_;
  size_t& line_;
  size_t run_depth_ = 0;
  size_t call_depth_ = 0;
  std::deque<Namespace> namespaces_;
  Reservation memory_;
};

}  // namespace lathe::jinja
