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
  enum class Kind { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd, kAhead, kNotAhead };

  Kind kind = Kind::kSequence;
  CharSet characters{};
  std::vector<Regex> parts{};
  Counts repeats{};
};

// Reads the part of ECMA-262's syntax that is regular. Throws `SchemaError` for the rest.
Regex parse_regex(std::string_view source, Budget& budget);

// The texts that have a match anywhere in them.
Dfa compile_regex(const Regex& regex, Budget& budget);

// The texts that match as a whole.
Dfa compile_whole_regex(Regex regex, Budget& budget);

// A schema's `pattern`.
struct SchemaRegex {
  SchemaRegex(std::string_view source, Budget& budget);

  Dfa matches;
  // Validators agree on whether a text of these characters matches. Another text may be missing
  // from `matches` although some would take it.
  CharSet settled;
};

// Null for a format that JSON Schema does not define.
std::shared_ptr<const Dfa> compile_format(std::string_view name);

}  // namespace lathe::grammar
