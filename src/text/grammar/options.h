#pragma once

#include <map>
#include <memory>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/combinators.h"
#include "text/grammar/document.h"

namespace lathe::grammar {

// One of the ways in which a value may satisfy its schemas.
struct Option {
  std::vector<const Node*> nodes;
  std::vector<const Choice*> values;  // of its items and members
  std::shared_ptr<const Fault> fault;
};
using OptionsByValue = std::map<Choice*, std::vector<Option*>>;

// Gives each value the nodes of its options that can be enforced. A value that loses them all is a
// fault of the options that hold it. Returns the root's fault, if it has lost all of its own.
const Fault* settle_choices(const OptionsByValue& options, const Choice& root, Budget& budget);

}  // namespace lathe::grammar
