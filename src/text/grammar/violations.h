#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "text/grammar/alternatives.h"

namespace lathe::grammar {

// The ways in which a value can break rules.
class Violations {
 public:
  // Whether some value may satisfy all the schemas.
  using Trial = std::function<bool(const AllOf&)>;

  // Only if `may_invent` can an object break a rule with a member that its own schema does not
  // list.
  Violations(Alternatives& alternatives, Trial may_hold, bool may_invent, Budget& budget);

  // Further demands on a value of `own`. One that meets any of them fails `other`.
  std::vector<Rules> of(const Rules& other, const Rules& own);

 private:
  class Finder;

  // Of the values that fail at least one of the schemas.
  const Schema* negation(const AllOf& schemas);
  std::shared_ptr<const Dfa> complement(const SchemaRegex& regex);
  std::shared_ptr<const Dfa> other_strings(const std::set<Scalar>& values);

  Alternatives& alternatives_;
  Trial may_hold_;
  bool may_invent_;
  Budget& budget_;
  std::deque<Schema> conjunctions_;
  std::map<AllOf, Schema> negations_;
  std::map<const void*, std::shared_ptr<const Dfa>> complements_;
};

}  // namespace lathe::grammar
