#include "text/grammar/exclusions.h"

#include <algorithm>
#include <utility>

namespace lathe::grammar {
namespace {

constexpr size_t kMaxNarrowings = 64;  // of one alternative; a reply follows them all at once
constexpr size_t kMaxNarrowingDepth = 128;
constexpr size_t kMaxOpenTrials = 2;
constexpr int kMaxComparedDepth = 3;
// Past this, a loose schema's exclusions are passed over, so that the rest can still be enforced.
constexpr size_t kMaxLooseExcludingSteps = kMaxSchemaSteps / 8;

}  // namespace

Exclusions::Exclusions(Alternatives& alternatives, bool strict, Budget& budget)
    : alternatives_(alternatives),
      strict_(strict),
      budget_(budget),
      violations_(
          alternatives, [this](const AllOf& schemas) { return may_hold(schemas); }, strict,
          budget) {}

std::vector<const Rules*> Exclusions::of(const AllOf& schemas) {
  std::vector<const Rules*> wide = alternatives_.of(schemas, true);
  std::vector<const Rules*> all;
  for (const Rules* rules : wide) {
    if (rules->excluded.empty() || rules->fault) {
      all.push_back(rules);
      continue;
    }
    const Narrowed& result = narrowed(*rules);
    const bool is_shadowed = result.rules.empty() && rules->one_of_source != nullptr;
    // Whoever wrote such a `oneOf` into a loose schema meant `anyOf`.
    if (!strict_ && !rules->is_derived && (is_shadowed || result.is_cut_short)) return wide;
    all.insert(all.end(), result.rules.begin(), result.rules.end());
  }
  const auto is_option = [](const Rules* rules) {
    return rules->one_of_source != nullptr && !rules->is_derived;
  };
  if (const auto option = std::ranges::find_if(wide, is_option);
      all.empty() && option != wide.end()) {
    Rules& refusal = rules_.emplace_back();
    refusal.fault =
        std::make_shared<Fault>((*option)->one_of_source, "oneOf",
                                "no value is sure to match just one option; use `anyOf`");
    return {&refusal};
  }
  return all;
}

const Exclusions::Narrowed& Exclusions::narrowed(const Rules& rules) {
  if (const auto known = narrowed_.find(&rules); known != narrowed_.end()) return known->second;
  Narrowed results;
  narrow(rules, with_excluded({}, rules), 0, results);
  // A trial may have come back to the same rules.
  return narrowed_.try_emplace(&rules, std::move(results)).first->second;
}

Exclusions::Pending Exclusions::with_excluded(Pending pending, const Rules& rules) {
  for (size_t at = rules.excluded.size(); at-- > 0;) {
    const std::vector<const Rules*> others = alternatives_.of({rules.excluded[at]}, false);
    pending.insert(pending.end(), others.begin(), others.end());
  }
  return pending;
}

Rules Exclusions::intersection(Rules a, const Rules& b) {
  budget_.spend(a.cost_of_adding(b));
  a.intersect(b);
  return a;
}

// A value stays out of other rules if it breaks one of them, or satisfies what they exclude.
void Exclusions::narrow(const Rules& rules, Pending pending, size_t depth, Narrowed& results) {
  budget_.spend(pending.size());
  if (results.rules.size() == kMaxNarrowings || depth == kMaxNarrowingDepth ||
      (!strict_ && budget_.spent() > kMaxLooseExcludingSteps)) {
    results.is_cut_short = true;
    return;
  }
  // A shallow look settles most pairs.
  while (!pending.empty() && (alternatives_.disjoint(rules, *pending.back(), 1) ||
                              alternatives_.disjoint(rules, *pending.back(), kMaxComparedDepth))) {
    pending.pop_back();
  }
  if (pending.empty()) return results.rules.push_back(&rules_.emplace_back(rules));
  const Rules& other = *pending.back();
  pending.pop_back();
  for (const Rules& violation : violations_.of(other, rules)) {
    narrow(intersection(rules, violation), pending, depth + 1, results);
  }
  if (other.excluded.empty()) return;
  // These keep to the other's rules, so that they do not overlap those above.
  const Rules both = intersection(rules, other);
  for (const Schema* schema : other.excluded) {
    for (const Rules* escape : alternatives_.of({schema}, true)) {
      if (alternatives_.disjoint(both, *escape, 1)) continue;
      narrow(intersection(both, *escape), with_excluded(pending, *escape), depth + 1, results);
    }
  }
}

// It may say yes wrongly, which only leaves an alternative that has no value.
bool Exclusions::may_hold(const AllOf& schemas) {
  if (open_trials_ == kMaxOpenTrials) return true;
  ++open_trials_;
  const std::vector<const Rules*> options = of(schemas);
  --open_trials_;
  return std::ranges::any_of(options, [](const Rules* rules) { return !rules->fault; });
}

}  // namespace lathe::grammar
