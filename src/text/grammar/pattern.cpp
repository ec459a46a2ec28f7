#include "text/grammar/pattern.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/strings.h"
#include "text/grammar/automaton.h"
#include "text/grammar/budget.h"
#include "text/grammar/combinators.h"
#include "text/grammar/free_text.h"

namespace lathe::grammar {
namespace {

template <class Kind>
std::shared_ptr<const Node> combine(std::vector<std::shared_ptr<const Node>> parts) {
  auto whole = std::make_shared<Kind>();
  std::swap(whole->owned, parts);
  std::unordered_set<const Node*> counted;  // a part that occurs again was compiled only once
  for (const std::shared_ptr<const Node>& part : whole->owned) {
    whole->parts.push_back(part.get());
    if (counted.insert(part.get()).second) whole->steps += part->steps;
  }
  whole->nesting = whole->least_nesting();
  return whole;
}

}  // namespace
}  // namespace lathe::grammar

namespace lathe {

Pattern Pattern::literal(std::string text) {
  return Pattern(std::make_shared<grammar::Literals>(std::vector{std::move(text)}));
}

Pattern Pattern::sequence(const std::vector<Pattern>& parts) {
  return Pattern(grammar::combine<grammar::Sequence>(transformed(parts, &Pattern::node_)));
}

Pattern Pattern::choice(const std::vector<Pattern>& options) {
  return Pattern(grammar::combine<grammar::Choice>(transformed(options, &Pattern::node_)));
}

Pattern Pattern::optional(Pattern part) { return choice({std::move(part), sequence({})}); }

Pattern Pattern::repeated(Pattern part) {
  return Pattern(grammar::combine<grammar::Repetition>({std::move(part.node_)}));
}

Pattern Pattern::whitespace() {
  // One node for all, so that alternatives which start with it share a thread.
  static const Pattern shared(std::make_shared<grammar::Whitespace>());
  return shared;
}

Pattern Pattern::text_without(std::vector<std::string> markers, size_t token_budget) {
  const auto tokens = static_cast<uint32_t>(std::min<size_t>(token_budget, grammar::kUnbounded));
  return Pattern(std::make_shared<grammar::TextWithout>(std::move(markers), tokens));
}

Pattern Pattern::text_through(std::string marker, size_t token_budget) {
  const auto tokens = static_cast<uint32_t>(std::min<size_t>(token_budget, grammar::kUnbounded));
  return Pattern(std::make_shared<grammar::TextThrough>(std::move(marker), tokens));
}

Pattern::Match Pattern::match(std::string_view text) const {
  grammar::Automaton automaton;
  grammar::Automaton::State state = automaton.start(*node_);
  for (size_t at = 0; at < text.size(); ++at) {
    automaton.start_token();
    state = automaton.read(state, text.substr(at, 1));
    if (state == grammar::Automaton::kDead) return Match::kNone;
    if (automaton.is_full()) state = automaton.keep_only(state);
  }
  return automaton.accepts(state) ? Match::kWhole : Match::kBeginning;
}

}  // namespace lathe
