#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace lathe::jinja {

// A run such as `a.b(c) | d + e` is one flat chain of steps, so a tree is only as deep as the
// source's brackets, however long the run.
struct Expression {
  enum class Kind {
    kConstant,     // value
    kName,         // name
    kList,         // parts
    kTuple,        // parts
    kDict,         // parts: key, value, key...
    kKeyword,      // name=parts[0], among arguments
    kConditional,  // parts[0] if parts[1] else parts[2], which may be absent
    kComparison,   // parts[0], then a kTest step for each comparison
    kChain,        // parts[0], then steps

    // Steps, which act on the value so far.
    kAttribute,  // .name
    kItem,       // [parts[0]]
    kSlice,      // [parts[0]:parts[1]:parts[2]]
    kCall,       // (parts)
    kFilter,     // | name(parts)
    kTest,       // is name(parts)
    kOperator,   // apply, with parts[0]
    kAnd,        // parts[0]
    kOr,         // parts[0]
    kNot,
    kMinus,
    kPlus,
  };

  Kind kind = Kind::kConstant;
  size_t line = 0;
  Text name{};
  std::vector<Expression> parts{};
  Value value{};
  BinaryOperator apply = nullptr;
  bool negated = false;  // of a test
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  enum class Kind {
    kPrint,    // value
    kIf,       // body: branches, each with a condition in value and a body; then otherwise
    kFor,      // target in value if condition: body, otherwise
    kSet,      // target = value
    kCapture,  // body through filters, into target if there is one and else printed
    kMacro,    // target(parameters): body
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kPrint;
  size_t line = 0;
  Expression value{};
  std::optional<Expression> target{};  // a name, a tuple of targets, or a chain `name.attribute`
  std::optional<Expression> condition{};
  std::vector<Expression> filters{};
  std::vector<Expression> parameters{};  // names, with the default in parts if there is one
  Body body{};
  Body otherwise{};
};

// `line` follows the work, so that it says where an error was thrown.
Body parse_program(std::string_view source, size_t& line);

// Jinja settles where a name lives before it runs anything. If a scope's first use of a name is to
// set it, outside any `if`, and no scope around uses it, the caller's variable of that name is
// hidden from the start of the scope. This makes such scopes begin by setting it to undefined.
void hide_shadowed_variables(Body& program);

}  // namespace lathe::jinja
