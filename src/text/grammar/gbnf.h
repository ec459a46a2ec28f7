#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"
#include "text/grammar/node.h"

// GBNF, the notation of llama.cpp's grammars.
namespace lathe::grammar::gbnf {

struct Expression {
  enum class Kind { kSequence, kChoice, kRepeat, kText, kCharacter, kRule };

  Kind kind = Kind::kSequence;
  std::vector<Expression> parts{};
  Counts repeats{};
  std::string text{};
  CharSet characters{};
  uint32_t rule = 0;
};

struct Rule {
  std::string name;
  Expression body;
};

// The first rule is `root`. Errors are `SchemaError`s that name the line.
std::vector<Rule> parse(std::string_view source, Budget& budget);

// Makes a repeat of each rule that starts with itself, and refuses rules that start with each
// other.
void remove_left_recursion(std::vector<Rule>& rules, Budget& budget);

// Throws `SchemaError`.
std::shared_ptr<const Node> compile(std::string_view source);

}  // namespace lathe::grammar::gbnf
