#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace lathe::jinja {

// A cursor over lexemes, and the grammar of what stands inside a tag.
class ExpressionParser {
 public:
  ExpressionParser(std::vector<Lexeme> lexemes, size_t& line)
      : lexemes_(std::move(lexemes)), line_(line) {}

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& next();
  // Whether that lexeme is the given symbol or word.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  const Lexeme& expect(Lexeme::Kind kind, std::string_view description);
  [[noreturn]] void unexpected(std::string_view wanted);
  Nesting nest() { return {depth_, kMaxSyntaxDepth, "blocks and brackets"}; }
  Expression node(Expression::Kind kind, std::string_view name = {}) const;

  Expression expression();
  // One expression, or a tuple of them without brackets. `for` and `if` allow no bare `a if b`.
  Expression tuple(bool allow_conditional = true);
  // What follows a `|`.
  Expression filter();
  // Reads up to `closing`, calling `item` for each thing between commas.
  void separated(std::string_view closing, const std::function<void()>& item);

 private:
  Expression logical(bool is_or);
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression unary(bool with_filters);
  Expression primary();
  Expression word();
  Expression bracketed();
  Expression constant(Value value) const;
  Expression number();
  Expression subscript();
  Expression test();
  void postfix(Expression& subject);
  void filters_and_tests(Expression& subject);
  void arguments(Expression& call);

  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  size_t depth_ = 0;
  size_t& line_;
};

// Adds a step to the end of a chain, first making `subject` one if it is not.
void add_step(Expression& subject, Expression step);

}  // namespace lathe::jinja
