#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/document.h"
#include "text/grammar/schema.h"

namespace lathe::grammar {

// Multiplies out `$ref`, `allOf`, `anyOf` and `oneOf`. What is left is a list of alternatives, each
// of which is plain rules.
class Alternatives {
 public:
  Alternatives(const Document& document, bool strict, Budget& budget)
      : document_(document), strict_(strict), budget_(budget) {}

  // The same rules are always at the same address. If `exact`, they say all that the schemas do.
  // Otherwise `oneOf` is read as `anyOf`, and they take at least what the schemas take.
  std::vector<const Rules*> of(const AllOf& schemas, bool exact);
  // These may miss that no value satisfies both, but never claim it wrongly. `depth` is how far
  // they look into arrays and objects.
  bool disjoint(const AllOf& a, const AllOf& b, int depth);
  bool disjoint(const Rules& a, const Rules& b, int depth);
  bool objects_disjoint(const Rules& a, const Rules& b, int depth);
  // Whether a schema other than `false` was found to leave no type.
  bool met_contradiction() const { return met_contradiction_; }

 private:
  // In each term, the schemas whose own rules all apply, in the order of their members.
  using Terms = std::vector<AllOf>;

  const Terms& expand(const Schema& schema, bool exact, size_t depth);
  Terms multiply(const Terms& left, const Terms& right);
  const Rules& merge(const AllOf& term);

  void separate(const Schema& schema, std::vector<Terms>& options);
  bool differ_in_constants(const std::vector<const Rules*>& alternatives);
  bool differ_in_a_property(const std::vector<const Rules*>& alternatives);
  bool lacks_required(const Rules& a, const Rules& b, int depth);

  const Document& document_;
  bool strict_;
  Budget& budget_;
  bool met_contradiction_ = false;
  // Inexact, then exact. An entry is empty while it is being expanded.
  std::array<std::map<const Schema*, std::optional<Terms>>, 2> expanded_;
  std::map<AllOf, Rules> merged_;
  std::deque<Schema> exclusions_;  // of the other options of a `oneOf`
};

}  // namespace lathe::grammar
