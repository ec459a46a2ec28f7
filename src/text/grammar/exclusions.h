#pragma once

#include <deque>
#include <map>
#include <vector>

#include "text/grammar/alternatives.h"
#include "text/grammar/violations.h"

namespace lathe::grammar {

// Enforces `Rules::excluded`, which is what `not`, `oneOf`, `if` and their like come down to. It
// narrows the rules until none of their values satisfies an excluded schema. That may lose valid
// values, and never lets in an invalid one, unless the schema is loose.
class Exclusions {
 public:
  Exclusions(Alternatives& alternatives, bool strict, Budget& budget);

  // Alternatives whose `excluded` needs no further heed.
  std::vector<const Rules*> of(const AllOf& schemas);

 private:
  struct Narrowed {
    std::vector<const Rules*> rules;
    bool is_cut_short = false;
  };
  using Pending = std::vector<const Rules*>;  // those to be kept out, from the last to the first

  const Narrowed& narrowed(const Rules& rules);
  Pending with_excluded(Pending pending, const Rules& rules);
  void narrow(const Rules& rules, Pending pending, size_t depth, Narrowed& results);
  Rules intersection(Rules a, const Rules& b);
  bool may_hold(const AllOf& schemas);

  Alternatives& alternatives_;
  bool strict_;
  Budget& budget_;
  Violations violations_;
  std::map<const Rules*, Narrowed> narrowed_;
  std::deque<Rules> rules_;
  size_t open_trials_ = 0;  // of `may_hold`
};

}  // namespace lathe::grammar
