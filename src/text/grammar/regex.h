#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"
#include "text/grammar/dfa.h"
#include "text/grammar/node.h"

namespace lathe::grammar {

struct Regex {
  enum class Kind { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd };

  Kind kind = Kind::kSequence;
  CharSet characters{};
  std::vector<Regex> parts{};
  Counts repeats{};
};

// Reads the part of ECMA-262's syntax that is regular. Throws `SchemaError` for the rest.
Regex parse_regex(std::string_view source, Budget& budget);

// The texts that have a match anywhere in them.
Dfa compile_regex(const Regex& regex, Budget& budget);

// Null for a format that JSON Schema does not define. Throws for one that cannot be enforced.
std::shared_ptr<const Dfa> compile_format(std::string_view name);

}  // namespace lathe::grammar
