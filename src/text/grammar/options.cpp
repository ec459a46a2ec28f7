#include "text/grammar/options.h"

#include <algorithm>

namespace lathe::grammar {

const Fault* settle_choices(const OptionsByValue& options, const Choice& root, Budget& budget) {
  std::map<const Choice*, std::shared_ptr<const Fault>> lost;
  for (size_t known = SIZE_MAX; std::exchange(known, lost.size()) != lost.size();) {
    for (const auto& [choice, own] : options) {
      for (Option* option : own) {
        if (lost.empty() || option->fault) continue;
        budget.spend(1 + option->values.size());
        const auto part = std::ranges::find_if(
            option->values, [&](const Choice* value) { return lost.contains(value); });
        if (part != option->values.end()) option->fault = lost[*part];
      }
      if (std::ranges::all_of(own, [](const Option* option) { return option->fault != nullptr; })) {
        lost.emplace(choice, own.front()->fault);
      }
    }
  }
  for (const auto& [choice, own] : options) {
    for (const Option* option : own) {
      if (!option->fault)
        choice->parts.insert(choice->parts.end(), option->nodes.begin(), option->nodes.end());
    }
  }
  return lost.contains(&root) ? lost[&root].get() : nullptr;
}

}  // namespace lathe::grammar
