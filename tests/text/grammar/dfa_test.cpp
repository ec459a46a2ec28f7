#include "text/grammar/dfa.h"

#include <random>

#include "support/support.h"

namespace lathe::grammar {
namespace {

// The letters have gaps between them, so that no two edges merge.
constexpr std::u32string_view kLetters = U"ace";

Dfa random_dfa(std::mt19937& random) {
  Dfa dfa;
  dfa.states.resize(1 + random() % 24);
  for (Dfa::State& state : dfa.states) {
    state.accepts = random() % 4 == 0;
    for (const char32_t letter : kLetters) {
      const auto target = static_cast<uint32_t>(random() % dfa.states.size());
      if (random() % 16 != 0) state.add({letter, letter, target});
    }
  }
  return dfa;
}

bool are_alike(const Dfa& dfa, uint32_t a, uint32_t b, uint32_t horizon) {
  if (dfa.states[a].accepts != dfa.states[b].accepts) return false;
  return horizon == 0 || std::ranges::all_of(kLetters, [&](char32_t letter) {
           const auto after_a = dfa.next(a, letter);
           const auto after_b = dfa.next(b, letter);
           if (!after_a || !after_b) return after_a == after_b;
           return are_alike(dfa, *after_a, *after_b, horizon - 1);
         });
}

TEST(Dfa, FindsTheFirstStateThatNoShortTextTellsApart) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 200; ++trial) {
    const Dfa dfa = random_dfa(random);
    const uint32_t horizon = 1 + trial % 5;
    std::vector<uint32_t> kinds;
    std::vector<uint32_t> expected;
    for (uint32_t state = 0; state < dfa.states.size(); ++state) {
      kinds.push_back(dfa.states[state].accepts ? 1 : 0);
      uint32_t first = 0;
      while (!are_alike(dfa, first, state, horizon)) ++first;
      expected.push_back(first);
    }
    Budget budget(kMaxSchemaSteps);
    ASSERT_EQ(dfa.first_alike(kinds, horizon, budget), expected) << trial;
  }
}

TEST(Dfa, AnIntersectionMatchesWhatBothDo) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 100; ++trial) {
    const Dfa a = random_dfa(random);
    const Dfa b = random_dfa(random);
    Budget budget(kMaxSchemaSteps);
    const Dfa both = a.intersect(b, budget);
    for (std::u32string text; text.size() < 30; text += kLetters[random() % kLetters.size()]) {
      ASSERT_EQ(both.matches(text), a.matches(text) && b.matches(text)) << trial;
    }
  }
}

}  // namespace
}  // namespace lathe::grammar
